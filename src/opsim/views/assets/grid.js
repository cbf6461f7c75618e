// The grid of calls by faults. Schedules form a tree, in which each adds one fault to its parent.
// A grid shows the children of one schedule, and choosing a cell opens that cell's own grid.

const OUTCOMES = {
  broke: ["✕", "broke a check"],
  deeper: ["!", "broke one only with a further fault"],
  inconclusive: ["?", "proves nothing"],
  held: ["✓", "held"],
  untried: ["○", "left untried"],
  unplanned: ["·", "not part of this search"],
};

/** A node has the trial of its own schedule, if that was run, and counts of the trials below it. */
function scheduleTree(trials) {
  const node = (steps) => ({ steps, children: new Map(), trial: null, below: 0, brokeBelow: 0, inconclusiveBelow: 0 });
  const root = node([]);
  for (const trial of trials) {
    let at = root;
    for (const step of trial.steps) {
      at.below += 1;
      at.brokeBelow += trial.checks.length > 0;
      at.inconclusiveBelow += !trial.fired || trial.doubts.length > 0;
      const name = step.join("=");
      if (!at.children.has(name)) at.children.set(name, node([...at.steps, step]));
      at = at.children.get(name);
    }
    at.trial = trial;
  }
  return root;
}

const scheduleOf = (steps) => steps.map((step) => step.join("=")).join(",");

function outcomeOf({ trial, brokeBelow, inconclusiveBelow }) {
  if (trial?.checks.length) return "broke";
  if (brokeBelow) return "deeper";
  return trial?.fired === false || trial?.doubts.length || inconclusiveBelow ? "inconclusive" : "held";
}

/** What became of a schedule, and of those that extend it. */
function describeOutcome({ trial, below, brokeBelow, inconclusiveBelow }) {
  const own = !trial ? "Not run alone." : trial.checks.length ? `Broke ${trial.checks.join(" and ")}.`
    : trial.doubts.length ? `Unknown: ${trial.doubts.join(" and ")} could not tell.` : trial.fired ? "Held." : "";
  const further = brokeBelow ? `${number(brokeBelow)} broke a check` : "none broke a check";
  return [
    own,
    trial?.fired === false && "A fault never fired.",
    below && `Of ${counted(below, "longer schedule")}, ${further}${inconclusiveBelow ? `; ${number(inconclusiveBelow)} proved nothing` : ""}.`,
  ].filter(Boolean).join(" ");
}

/** A schedule's outcome, with the way to its findings and the line that replays it. */
function outcomeElement(node, findingLink) {
  const { findings = [], replay } = node.trial ?? {};
  return el("div.answer",
    el("p", el("code", scheduleOf(node.steps) || "no faults"), " ", describeOutcome(node)),
    findings.map((index) => el("p", findingLink(index))),
    replay && commandLine(replay));
}

/** `calls` and `untried` get rows even if nothing was run on them. `opened` has a cell to open for each level. */
function gridElement(parent, { faults, findingLink, calls = [], untried = [], opened = [] }) {
  const tried = [...parent.children.values()].map(({ steps }) => steps.at(-1)[0]);
  const isEvery = (call) => call.endsWith("#*");
  const rows = [...new Set([...calls, ...tried, ...untried.map(([[call]]) => call)])].sort((a, b) => isEvery(a) - isEvery(b));
  const untriedNames = new Set(untried.map(scheduleOf));
  const heading = (scope, ...text) => Object.assign(el("th", ...text), { scope });
  const next = el("div.next");

  function open(node, cell, further = []) {
    for (const other of table.querySelectorAll("button")) other.ariaPressed = other === cell;
    next.replaceChildren(outcomeElement(node, findingLink));
    if (node.children.size) next.append(gridElement(node, { faults, findingLink, opened: further }));
  }

  let openFirst;
  function cellOf(call, fault) {
    const name = `${call}=${fault}`, node = parent.children.get(name);
    if (!node) {
      const outcome = untriedNames.has(name) ? "untried" : "unplanned", [sign, words] = OUTCOMES[outcome];
      return Object.assign(el(`span.cell.${outcome}`, sign), { role: "img", ariaLabel: words, title: words });
    }
    const outcome = outcomeOf(node);
    const label = {
      broke: node.trial?.checks.join(", "),
      deeper: `${number(node.brokeBelow)} of ${number(node.below)} broke`,
      inconclusive: node.trial?.fired === false ? "never fired" : node.trial?.doubts.length ? "unknown" : "incomplete",
      held: node.below && `+${number(node.below)}`,
    }[outcome];
    const choose = () => {
      open(node, cell);
      next.firstChild.scrollIntoView({ block: "nearest" });
    };
    // A schedule that was run only as the start of longer ones cannot be said to hold.
    const look = outcome === "held" && !node.trial ? "untried" : outcome;
    const cell = button(`.cell.${look}`, choose, el("b", OUTCOMES[look][0]), label && ` ${label}`);
    cell.title = cell.ariaLabel = `${scheduleOf(node.steps)}: ${describeOutcome(node)}`;
    if (name === opened[0]) openFirst = () => open(node, cell, opened.slice(1));
    return cell;
  }

  const table = el(
    "table",
    el("thead", el("tr", heading("col", `Fault ${parent.steps.length + 1} on`), faults.map((fault) => heading("col", fault)))),
    el("tbody", rows.map((call) =>
      el("tr", heading("row", call, isEvery(call) && el("span.note", " every call")), faults.map((fault) => el("td", cellOf(call, fault)))),
    )),
  );
  openFirst?.();
  return el("div.grid", el("div.scroll", table), next);
}

function legend() {
  const item = ([outcome, [sign, words]]) => el("li", el(`span.cell.${outcome}`, el("b", sign)), words);
  return el("ul.legend", Object.entries(OUTCOMES).map(item));
}
