// The explorer's report: the verdict, each finding beside the clean run, and what was tried.

const report = parseJson(byId("data").textContent);

const link = (href, text) => Object.assign(el("a", text), { href });
const findingLink = (index) => link(`#finding-${index + 1}`, report.findings[index].headline);
const runTitle = (schedule) => (schedule && schedule !== "none" ? ["Under ", el("code", schedule)] : "With no faults");
const facts = (selector, rows) =>
  el(selector, Object.entries(rows).flatMap(([name, value]) => (value ? [el("dt", name), el("dd", value)] : [])));

function findingElement({ headline, sentence, detail, schedule, source, cure, replay, run, clean }, index) {
  const card = el(
    "article.card.finding",
    el("p.headline", headline),
    el("h2", withIsolatedValues(sentence)),
    el("p.detail", detail),
    source.map(({ place, role, code }) => el("div.source", el("p", el("code", place), ` ${role}`), el("pre", code))),
    el("div.runs", diagram(runTitle(schedule), run), clean.steps.length > 0 && diagram("The clean run", clean)),
    facts("dl", { Cure: cure, Replay: commandLine(replay) }),
  );
  return Object.assign(card, { id: `finding-${index + 1}` });
}

function unknownElement({ title, schedule, reason, settle, run }) {
  return el("div.gaps", el("p", title && el("b", `${title}: `), reason), el("p", el("b", "To settle it: "), settle),
    run && el("details", el("summary", "The run"), diagram(runTitle(schedule), run)));
}

function verdictElement({ verdict, limits, findings, unknowns, moreUnknowns, proposal, depth, trials }) {
  const broken = trials.filter(({ checks }) => checks.length).length;
  const within = [...(depth === null && trials.length ? ["in this one schedule"] : []), ...limits];
  const [tone, title] = {
    broken: ["bad", counted(findings.length, "finding")],
    unknown: ["warn", "No verdict"],
    held: [within.length ? "warn" : "good", "No finding"],
  }[verdict];
  const tried = depth === null
    ? ["A replay of ", el("code", scheduleOf(trials[0]?.steps ?? []) || "no faults"), ". No other schedule was tried. "]
    : `${broken ? number(broken) : "None"} of ${counted(trials.length, "schedule")} broke a check. `;
  return el(
    `section.card.verdict.${tone}`,
    el("h2", [title, within.join(", ")].filter(Boolean).join(" ")),
    el("p", trials.length > 0 && tried, link("#tried", "See what was tried")),
    findings.length > 1 && el("ul", findings.map((_, index) => el("li", findingLink(index)))),
    unknowns.map(unknownElement),
    moreUnknowns && el("p.note", `And ${counted(moreUnknowns, "more doubt")}, which --json lists.`),
    proposal && [el("p", "To settle all at once, check each line and put this in opsim.yaml:"), commandLine(proposal)],
  );
}

function searchFacts({ command, isCommandExact, options, checks, checksOff, coverage }) {
  return facts("dl.facts", {
    [isCommandExact ? "Command" : "Client"]: command && commandLine(command),
    Options: options.length && el("code", options.join(" ")),
    Checks: checks.length && `${checks.join(", ")}, and any of your own`,
    "Checks off": checksOff.join(", "),
    Coverage: coverage.length && el("ul.coverage", coverage.map((line) => el("li", line))),
  });
}

function triedElement({ trials, untried, faults, calls, depth, isPartial }) {
  const inGrid = (trial) => !trial.isSweep && trial.steps.length > 0;
  const gridTrials = trials.filter(inGrid), others = trials.filter((trial) => !inGrid(trial));
  // The first grid shows only single faults, so open the cells that lead to a longer broken schedule.
  const nested = gridTrials.find(({ steps, checks }) => steps.length > 1 && (checks.length || depth === null));
  const opened = nested?.steps.map((step) => step.join("="));
  const hasLonger = gridTrials.some(({ steps }) => steps.length > 1);
  const broken = others.filter(({ checks }) => checks.length).length;
  const card = el(
    "section.card.tried",
    el("h2", "What was tried"),
    searchFacts(report),
    trials.length === 0 && el("p", "No schedule was tried."),
    faults.length > 0 && [
      isPartial && depth !== null && el("p.partial", el("b", "This is not the whole search. "),
        `${counted(untried.length, "single fault")} went untried here`, depth > 1 ? ", and longer schedules may have too." : "."),
      el("p.note", "Each cell is one fault on one call. Choose one for its outcome",
        hasLonger ? ", and the longer schedules that start with it; +n counts those that held." : "."),
      legend(),
      gridElement(scheduleTree(gridTrials), { faults, findingLink, calls, untried, opened }),
    ],
    others.length > 0 && el("details.sweeps",
      el("summary", `${counted(others.length, "more schedule")}, with faults on many calls at once or on none: ${broken ? number(broken) : "none"} broke a check`),
      others.map((trial) => outcomeElement({ steps: trial.steps, trial }, findingLink))),
  );
  return Object.assign(card, { id: "tried" });
}

/** With no finding to draw: the run that was replayed, if any, and the clean one. */
function runsElement({ replayed, clean, trials }) {
  if (!clean.steps.length) return null;
  const cleanRun = diagram("The clean run", clean);
  return replayed ? el("div.runs", diagram(runTitle(scheduleOf(trials[0].steps)), replayed), cleanRun) : cleanRun;
}

const runs = !report.findings.length && runsElement(report);
byId("report").replaceChildren(...[
  verdictElement(report),
  ...report.findings.map(findingElement),
  ...(report.replayed ? [runs, triedElement(report)] : [triedElement(report), runs]),
].filter(Boolean));
