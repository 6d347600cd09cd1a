"""What `mitmdump -s` loads from an installed wireprune. It is alone in its folder, which goes on sys.path."""

from wireprune.proxy.addon import Wireprune

addons = [Wireprune()]
