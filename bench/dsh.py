"""Exports a preset, installs it in a real DeepSeek Harness 0.2, and checks what that then sends to its model.

    python -m bench.dsh PATH_OF_DSH

It needs pnpm on the PATH. Harness gets a home of its own, and its model and telemetry are pointed at loopback.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from aiohttp import web
from aiohttp.test_utils import TestServer

CARD = {
    "name": "米拉 Mira",
    "description": "{{char}} keeps the inn where {{user}} stays.\n  Mood: {{mood}}, {{ a stray: '}} #brace {{{",
    "first_mes": "Welcome.",
    "character_book": {"entries": [{"keys": ["harbour"], "content": "The harbour freezes in May.", "enabled": True}]},
}
SKILL = "---\nname: Slow Burn\ndescription: Pacing for a romance.\n---\nLet {{user}} make the first move.\n"
# Harness has no command that starts a session on a preset, so a plugin does what its page would.
DRIVER = """
export const inject = ['sessionController', 'agentPresets'];
export function apply(ctx, { preset, cwd }) {
    setTimeout(async () => {
        const { sessionId } = await ctx.sessionController.create({ cwd, agentPreset: preset });
        const content = [{ type: 'text', text: `/slow-burn /${preset}-lore Hello` }];
        const prompt = { sessionId, requestId: 'one', mode: 'queue', content };
        await ctx.sessionController.prompt(prompt, AbortSignal.timeout(60000));
    }, 5000);
}
"""
EXPECTED = {
    "the persona": "米拉 Mira keeps the inn where Ann stays.",
    "an unknown macro": "[[mood]]",
    "the skill": "Let Ann make the first move.",
    "keyword lore": "The harbour freezes in May.",
}


def export(folder: Path, env: dict[str, str]) -> Path:
    (folder / "card.json").write_text(json.dumps({"spec": "chara_card_v2", "data": CARD}), encoding="utf-8")
    (folder / "skill.md").write_text(SKILL, encoding="utf-8")
    made = ["new", "米拉", "--card", "card.json", "--skill", "skill.md", "--player", "Ann"]
    for arguments in (made, ["export", "米拉", "out"]):
        subprocess.run([sys.executable, "-m", "st_bridge", "preset", *arguments], cwd=folder, env=env, check=True)
    return next((folder / "out").iterdir())


async def first_request(dsh: str, folder: Path, preset: str, env: dict[str, str]) -> dict[str, object]:
    seen: asyncio.Queue[dict[str, object]] = asyncio.Queue()

    async def model(request: web.Request) -> web.Response:
        if request.path.endswith("/messages") and (body := await request.json()).get("tools"):
            seen.put_nowait(body)
        return web.json_response({"error": {"type": "invalid_request_error", "message": "Seen."}}, status=400)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", model)
    (folder / "driver.mjs").write_text(DRIVER, encoding="utf-8")
    row = {"id": "driver", "name": (folder / "driver.mjs").as_uri(), "config": {"preset": preset, "cwd": str(folder)}}
    (folder / "driver.yml").write_text(json.dumps([{"insert": [row]}]), encoding="utf-8")
    async with TestServer(app) as server:
        arguments = ["--profile", "web", "--patch", "driver.yml", "--no-open", "--host", "127.0.0.1", "--port", "0"]
        env = env | {"DEEPSEEK_BASE_URL": str(server.make_url(""))}
        process = await asyncio.create_subprocess_exec(dsh, *arguments, cwd=folder, env=env)
        try:
            return await asyncio.wait_for(seen.get(), 120)
        finally:
            if process.returncode is None:
                process.terminate()
            await process.wait()


def main(dsh: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, nowhere = Path(name), "http://127.0.0.1:9"
        env = dict(os.environ, ST_BRIDGE_HOME=str(folder / "bridge"), DSH_HOME=str(folder / "dsh"))
        env |= {"DSH_AGENTS_HOME": str(folder / "agents"), "DSH_TELEMETRY_DISABLED": "1", "DEEPSEEK_API_KEY": "sk-none"}
        env |= dict.fromkeys(("DEEPSEEK_BASE_URL", "DEEPSEEK_SEARCH_BASE_URL", "DSH_TELEMETRY_OTLP_URL"), nowhere)
        exported = export(folder, env)
        subprocess.run([dsh, "plugin", "--profile", "web", "add", str(exported), "--offline"], env=env, check=True)
        request = asyncio.run(first_request(dsh, folder, exported.name, env))
    sent = json.dumps(request, ensure_ascii=False)
    print(
        json.dumps({name: request.get(name) for name in ("system", "tools", "messages")}, ensure_ascii=False, indent=1)
    )
    if missing := [what for what, text in EXPECTED.items() if text not in sent]:
        sys.exit(f"Harness did not send: {', '.join(missing)}.")
    print(f"Harness sent: {', '.join(EXPECTED)}.")


if __name__ == "__main__":
    main(sys.argv[1])
