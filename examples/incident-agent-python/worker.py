from typing import Any

from berthage import Call, Context, UnknownOutcomeError, serve, tool, workflow
from logs import count_matches, load_logs


# Reading is safe to repeat, so after a kill Berthage runs the search again.
@tool(recovery_policy="idempotent_retry")
def search_logs(query: dict[str, Any]) -> dict[str, int]:
    logs = load_logs(query["service"], query["logsMib"])
    return {"searchedMib": len(logs), "matches": count_matches(logs, query["pattern"])}


# Paging someone twice is not, so this keeps the default policy: a call that is cut off is never repeated.
@tool
async def create_incident(title: str, call: Call) -> dict[str, str]:
    print(f"Paging the on-call engineer: {title}")
    return {"title": title, "key": call.idempotency_key}


@workflow
async def triage(alert: dict[str, Any] | None, ctx: Context) -> dict[str, Any]:
    query = {"service": "checkout", "logsMib": 1536, **(alert or {})}
    # A real agent would ask a model here. The answer is recorded, so it is paid for once however often the run moves.
    pattern = await ctx.step("plan", lambda: f"{query['service']} ERROR upstream timeout")
    found = await ctx.call(search_logs, {**query, "pattern": pattern})
    try:
        incident = await ctx.call(create_incident, f"{found['matches']} upstream timeouts in {query['service']}")
        return {**found, "incident": incident["title"]}
    except UnknownOutcomeError:
        return {**found, "incident": "may or may not have been opened; check the pager"}


if __name__ == "__main__":
    serve([triage])
