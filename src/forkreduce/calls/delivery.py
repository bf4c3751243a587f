"""The ways in which a request can reach the model, and which routes sell each."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Literal, get_args

from pydantic_ai.models import Model

from ..types.errors import ForkReduceError, require_argument
from ..types.policy import Policy
from .models import Settings, chosen_settings, members, speaks_openai_chat
from .routes import Route

Delivery = Literal["live", "flex", "batch"]

FLEX_TIMEOUT = 1200.0
"""Both providers aim to answer within a quarter of an hour."""
_FLEX_WAIT = 3600.0
_BATCH_TIMEOUT = 72 * 3600.0
"""Gemini's jobs expire last, after two days."""

_GEMINI_ON_FLEX = r"(models/)?gemini-(2\.5|[3-9]|flash|pro)"
_ON_FLEX = {"openai": r"gpt-[5-9]|o3(?!-mini|-pro)|o4-mini", "google": _GEMINI_ON_FLEX, "google-cloud": _GEMINI_ON_FLEX}
"""By provider, the names of the models that it sells on the flex tier."""


def require_delivery(delivery: Delivery, model: Model, settings: Settings) -> None:
    """Refuse a delivery that the route lacks. Most providers would ignore it, and bill in full."""
    require_argument(delivery in get_args(Delivery), 'delivery must be "live", "flex" or "batch".')
    if delivery == "live":
        return
    routes = [Route(member, chosen_settings(member, model, settings)) for member in members(model)]
    if delivery not in deliveries_of(model):
        others = " or ".join(reversed(deliveries_of(model)))
        message = f"{model.model_name} has no {delivery} delivery on this route. Use {others} delivery."
        if delivery == "batch" and model.system == "openai" and speaks_openai_chat(model):
            message += f" OpenAI's batches need its Responses API: name the model openai-responses:{model.model_name}."
        raise ForkReduceError(message, code="no_delivery")
    for route in routes:
        is_free_to_choose = route.service_tier in (None, delivery)
        require_argument(is_free_to_choose, f"{delivery} delivery sets the price. Leave out the service tier.")
        if delivery == "batch":
            is_on_client = not ("extra_headers" in route.settings or "timeout" in route.settings)
            require_argument(is_on_client, "A batch takes no extra_headers or timeout. Set them on the model's client.")


def deliveries_of(model: Model) -> list[Delivery]:
    """The deliveries that the model can be had with, the slowest last."""
    deliveries: list[Delivery] = ["live"]
    if all(re.match(_ON_FLEX.get(member.system, "(?!)"), member.model_name) for member in members(model)):
        deliveries.append("flex")
    if len(members(model)) == 1 and model.batch_max_requests is not None:
        deliveries.append("batch")
    return deliveries


def patient(policy: Policy, delivery: Delivery) -> Policy:
    """The policy with waits that suit the delivery. On flex, those that the user has set are kept."""
    if delivery == "batch":
        return replace(policy, timeout=_BATCH_TIMEOUT)
    if delivery == "flex" and policy.timeout == Policy.timeout:
        policy = replace(policy, timeout=FLEX_TIMEOUT)
    if delivery == "flex" and policy.max_wait == Policy.max_wait:
        policy = replace(policy, max_wait=_FLEX_WAIT)
    return policy
