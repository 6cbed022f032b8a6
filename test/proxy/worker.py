"""Sends `size` characters in the place that `where` names. worker.js does the same."""

from berthage import serve, tool, workflow


@tool(recovery_policy="unknown_outcome")
def measure(text):
    return len(text)


@tool(recovery_policy="unknown_outcome")
def produce(size):
    return "x" * size


@workflow
async def large(input, ctx):
    where, text = input["where"], "x" * input["size"]
    if where == "output":
        return text
    if where == "input":
        return await ctx.call(measure, text)
    if where == "child":
        return await ctx.run("large", {"where": "input", "size": 1, "text": text})
    if where == "signal":
        return len(await ctx.wait_for("go"))
    if where == "chunk":
        return await ctx.step("talk", lambda call: len([call.emit(one) for one in ("before", text, "after")]))
    return len(await ctx.call(produce, input["size"]))


serve([large])
