"""The toy shop of the framework examples: its tools, and how their scripted models call them."""

import re

import structlog

RULE = "a refund needs checked=true"


async def find_order(order: int) -> str:
    """Look an order up."""
    return f"order {order} was delivered broken"


async def refund(order: int, checked: bool = False) -> str:
    """Refund an order."""
    return f"refunded order {order}" if checked else f"refused: {RULE}"


async def notify(order: int) -> str:
    """Tell the customer."""
    return f"wrote to the buyer of order {order}"


def arguments_for(tool: str, prompt: str) -> dict:
    """What the scripted models pass. They keep to the rule only if it is in their prompt."""
    order = int(re.findall(r"order (\d+)", prompt)[0])
    return (
        {"order": order, "checked": True}
        if tool == "refund" and RULE in prompt
        else {"order": order}
    )


def print_decisions() -> None:
    """Log each of the policy's decisions as a line, and no other event."""

    def render(logger, level, event):
        if event["event"] != "decision.made":
            raise structlog.DropEvent
        return f"  decision.made agent={event['agent']} action={event['action']}"

    structlog.configure(processors=[render])
