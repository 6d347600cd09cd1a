"""The only code that knows mitmproxy."""
