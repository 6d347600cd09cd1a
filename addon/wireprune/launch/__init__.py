"""What an agent needs in order to run behind the proxy: a CA, variables, and a parent process."""
