function drawTimeline(data) {
  const parts = data.parts.filter((part) => part.ended || (part.agents ?? []).some((agent) => agent.batch));
  const timed = parts.filter((part) => part.started && part.ended);
  const start = Math.min(...timed.map((part) => part.started));
  const length = Math.max(Math.max(...timed.map((part) => part.ended)) - start, 0.001);

  function lane(selector, label, detail, tone, word, from, to) {
    const track = h("div.track");
    if (from && to && timed.length) {
      const span = h(`div.span.${tone}`);
      span.style.left = `${(100 * (from - start)) / length}%`;
      span.style.width = `${(100 * Math.max(to - from, 0)) / length}%`;
      track.append(span);
    }
    const name = h("div.name", h("span", label), " ", detail && h("span.faint", detail));
    name.title = name.textContent;
    return h(selector, name, chip(tone, word), track, h("div.took", from && to ? duration(to - from) : ""));
  }

  function batchLane(part, batch, agents) {
    const tone = worstTone(agents.map((agent) => toneOf(agent.verdict)));
    const alike = agents.filter((agent) => toneOf(agent.verdict) === tone);
    const verdict = part.isPlan && tone === "passed" ? "planned" : alike[0].verdict;
    const word = alike.length < agents.length ? `${alike.length} ${verdict}` : verdict;
    const ran = agents.filter((agent) => agent.started);
    const from = ran.length && Math.min(...ran.map((agent) => agent.started));
    const to = ran.length && Math.max(...ran.map((agent) => agent.ended ?? part.ended));
    const label = `Batch ${batch}${agents[0].canary ? " (canary)" : ""}`;
    return lane("li.lane.batch", label, few(agents.map((agent) => agent.name)), tone, word, from, to);
  }

  const lanes = parts.flatMap((part) => [
    lane("li.lane", part.title, "", toneOf(part.verdict), part.verdict, part.started, part.ended),
    ...[...groupBy((part.agents ?? []).filter((agent) => agent.batch), (agent) => agent.batch)].map(
      ([batch, agents]) => batchLane(part, batch, agents),
    ),
  ]);
  for (const name of data.notStarted ?? []) lanes.push(lane("li.lane", `phase ${name}`, "", "note", "not started"));
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((share) => h("span", share ? duration(share * length) : "0"));
  const axis = timed.length > 0 && h("div.lane.axis", h("div.track", ticks));
  const card = h(timed.length ? "div.card" : "div.card.untimed", h("ol", lanes), axis);
  card.tabIndex = lanes.length > 10 ? 0 : -1;
  byId("timeline").append(card);
  byId("timeline").hidden = !lanes.length;
}
