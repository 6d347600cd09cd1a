"""What OpenAI's two dialects share."""

from collections.abc import Sequence

from wireprune.support.jsonio import Json, child, objects, string
from wireprune.translation import schemas
from wireprune.translation.codecs.fields import present
from wireprune.translation.codecs.writer import AgentError
from wireprune.translation.profile import Profile
from wireprune.translation.prompt import Content, Media, Omitted, Prompt, Text, Tool, ToolChoice

_CHOICES: dict[str, ToolChoice] = {"none": "none", "required": "required"}


def read_tool(kind: str, tool: Json, namespace: str = "") -> Tool:
    """`tool` holds the name, which Chat nests under the tool's type."""
    name, description = string(tool, "name"), string(tool, "description")
    if kind != "custom":
        return Tool(name, description, child(tool, "parameters"), namespace, is_strict=tool.get("strict") is True)
    grammar = child(child(tool, "format"), "grammar") or child(tool, "format")
    if definition := string(grammar, "definition"):
        description += f"\n\nThe input must follow this {string(grammar, 'syntax')} grammar:\n{definition}"
    return Tool(name, description, None, namespace, "freeform")


def read_tool_choice(choice: object) -> tuple[ToolChoice, Tool | None]:
    if not isinstance(choice, dict):
        return _CHOICES.get(str(choice), "auto"), None
    inner = child(choice, string(choice, "type")) or choice
    if name := string(inner, "name"):
        return "required", Tool(name, namespace=string(inner, "namespace"))
    return _CHOICES.get(string(inner, "mode"), "auto"), None


def read_allowed_tools(fields: Json) -> list[str]:
    choice = child(fields, "tool_choice")
    tools = objects(child(choice, "allowed_tools") or choice, "tools")
    return [string(child(tool, string(tool, "type")) or tool, "name", "type") for tool in tools]


def read_file(file: Json) -> Content:
    name = string(file, "filename")
    if data := string(file, "file_data"):
        is_url = data.startswith("data:")
        return Media.at(data, "application/pdf", name) if is_url else Media("application/pdf", data, name=name)
    url = string(file, "file_url")
    return Media.at(url, "application/pdf", name) if url else Omitted("a file that another provider stores")


def user_messages(content: Sequence[Text | Media], profile: Profile) -> list[list[Text | Media]]:
    """The parts of each message. Where more text may yet come, each text starts one, so that no sent message grows."""
    messages: list[list[Text | Media]] = []
    for part in content:
        if not messages or (isinstance(part, Text) and profile.last_message_may_grow and not profile.strict_order):
            messages.append([])
        messages[-1].append(part)
    return messages


def write_file(media: Media) -> Json:
    return {"file_url": media.url} if media.url else {"filename": media.name or "file.pdf", "file_data": media.as_url}


def write_function(tool: Tool) -> Json:
    is_strict = tool.is_strict and schemas.can_be_strict(tool.schema or {})
    schema = schemas.with_items(tool.schema or {})
    return present(name=tool.name, description=tool.description, parameters=schema, strict=is_strict)


def write_schema(prompt: Prompt) -> Json:
    schema = schemas.with_items(prompt.output_schema or {})
    return {"name": "answer", "schema": schema, "strict": schemas.can_be_strict(schema)}


def error_object(error: AgentError) -> Json:
    kind, code, message = "server_error", "server_error", error.message
    if error.is_overflow:
        kind, code = "invalid_request_error", "context_length_exceeded"
        message = f"Your input exceeds the context window of this model ({message})"
    elif error.status == 429:
        kind, code = "rate_limit_error", "rate_limit_exceeded"
    elif error.status < 500:
        kind, code = "invalid_request_error", "invalid_prompt"
    return {"message": message, "type": kind, "param": None, "code": code}
