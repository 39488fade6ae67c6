from anthropic import Anthropic
from common import PROMPT

Anthropic().messages.create(model="m", max_tokens=9, messages=[{"role": "user", "content": PROMPT}])
