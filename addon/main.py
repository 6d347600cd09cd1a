"""What `mitmdump -s` loads."""

from wireprune.proxy.addon import Wireprune

addons = [Wireprune()]
