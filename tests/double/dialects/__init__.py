"""One module for each API, all with the same functions.

whole_request(exchange)      the body, joined to any history that the server holds
read(body)                   the prompt as Blocks
count(exchange, tokens)      the reply to a token count, where the API has one
reply(exchange, say, usage)  the plain reply
events(exchange, reply)      the same reply as stream events
"""

from tests.double.dialects import anthropic, chat, converse, gemini, interactions, ollama, responses

DIALECTS = {
    "anthropic": anthropic,
    "chat": chat,
    "converse": converse,
    "gemini": gemini,
    "interactions": interactions,
    "ollama": ollama,
    "responses": responses,
}
