"""One module for each API, with the same four functions: `parse`, `error`, `whole` and `events`.

`events` yields a stream. Its first `OPENING` events go out before the prompt is read, so they hold no content.
"""

from . import chat, messages, responses

ROUTES = {"/v1/messages": messages, "/v1/chat/completions": chat, "/v1/responses": responses}
