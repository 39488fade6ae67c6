from common import PROMPT, shell
from strands import Agent, tool
from strands.models.openai import OpenAIModel

Agent(OpenAIModel(model_id="m"), system_prompt="Be brief.", tools=[tool(shell)])(PROMPT)
