"""OpenAI Responses."""

from wireprune.translation.codecs.base import Codec
from wireprune.translation.codecs.responses import agent, target

CODEC = Codec(
    read_prompt=agent.read_prompt,
    read_message=agent.read_message,
    reply_writer=agent.Writer,
    write_prompt=target.write_prompt,
    write_said=target.write_said,
    write_heard=target.write_heard,
    reply_reader=target.Reader,
)
