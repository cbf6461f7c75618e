// A stand-in's stored resources. The simulator has none, and then none of this shows.

const collectionChoice = byId("collection");
const STATUS_WORDS = { deleted: "deleted", assumed: "changed, but not created here" };
let hasResources = false;
let shownCollectionIds = "";
let shownResources = new Map();

async function refreshResources() {
  if (!hasResources) return;
  const chosen = collectionChoice.value;
  let problem = "";
  try {
    const view = await send({ path: "resources", query: { collection: chosen } });
    if (chosen === collectionChoice.value) showResources(view);
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    hasResources = error.status !== 404;
    if (hasResources) problem = error.message;
    else byId("stored").hidden = true;
  }
  setText(byId("stored-problem"), problem);
}

function showResources({ apis, collections, moreCollections, collection, resources }) {
  byId("stored").hidden = false;
  collectionChoice.hidden = !collections.length;
  const label = ({ api, tenant, path }) => [apis.length > 1 && `${api}:`, legiblePath(path), tenant && `(${tenant})`].filter(Boolean).join(" ");
  const version = String(collections.map(({ id }) => id));
  if (version !== shownCollectionIds) {
    shownCollectionIds = version;
    collectionChoice.replaceChildren(...collections.map((each) => new Option(label(each), each.id, false, each.id === collection)));
    if (collections.length && !collection) return refreshResourcesNow(); // the chosen one is gone
  }
  // Equal resources keep their elements, so that an open one stays open.
  const keyed = resources.map((resource, index) => [JSON.stringify([resource, resource.id === "***" && index]), resource]);
  shownResources = new Map(keyed.map(([key, resource]) => [key, shownResources.get(key) ?? resourceElement(resource)]));
  setChildren(byId("resources"), [...shownResources.values()]);
  const older = (collections.find(({ id }) => id === collection)?.count ?? 0) - resources.length;
  setText(byId("stored-note"), [
    !collections.length && `Nothing is stored in ${apis.join(" or ")}.`,
    older > 0 && `And ${number(older)} older.`,
    moreCollections && `The list leaves out ${counted(moreCollections, "more collection")}.`,
  ].filter(Boolean).join(" "));
}

function resourceElement({ id, status, record }) {
  const text = pretty(record);
  const summary = el("summary", el("b", id), STATUS_WORDS[status] && el("span.chip", STATUS_WORDS[status]),
    el("small", text.replace(/\n */g, " ").slice(0, 300)));
  return el("li", el("details", summary, el("pre", text)));
}

const refreshResourcesNow = poll(refreshResources, { minPauseMs: 2000, maxPauseMs: 6000 });
collectionChoice.onchange = refreshResourcesNow;
