"""Answers a list: the document's example items and what was created, filtered and paged."""

import functools

from opsim.standin.infer import ASIDE, Paging, Record, normalized
from opsim.standin.messages import Reply
from opsim.standin.store.calls import Call
from opsim.standin.store.filters import conditions_in, query_forms
from opsim.standin.store.links import write_with_local_links
from opsim.standin.store.memory import Memory, Status
from opsim.standin.store.replies import with_header


def list_reply(memory: Memory, call: Call, paging: Paging) -> Reply:
    collection, view = call.role.collection, paging.view
    stored, examples = memory.at(call.place), collection.examples_in(view)
    parameters = list(call.list_parameters())
    filters = [(name, text) for name, text in parameters if name not in paging.parameters]
    conditions = list(conditions_in(collection, view.shape, filters))
    if call.owners:
        conditions.append(functools.partial(_belongs_to, call.owners))
    # Where nothing can be created, the example is the answer to any search.
    example_conditions = list(
        conditions_in(collection, view.shape, filters, with_search=collection.has_create)
    )

    def is_listed(key: str) -> bool:
        if (resource := stored.get(key)) is None:
            item = examples[key] if isinstance(examples[key], dict) else {}
            record = item | {ASIDE: {normalized(name): value for name, value in item.items()}}
            return all(condition(record) for condition in example_conditions)
        if resource.status is not Status.LISTED:
            return False
        record = resource.record if conditions else {}  # parsing is most of a long list's cost
        return all(condition(record) for condition in conditions)

    page = paging.select(dict(parameters), list({**examples, **stored}), is_listed)
    items = [
        collection.render(view, key, stored[key].record) if key in stored else examples[key]
        for key in page.keys
    ]
    reply = write_with_local_links(call, paging.with_page_fields(view.wrap(items), page, call.url))
    next_url = paging.next_url(page, call.url)
    return with_header(reply, "Link", f'<{next_url}>; rel="next"' if next_url else None)


def _belongs_to(owners: dict[str, str], record: Record) -> bool:
    """`/projects/7/tasks` has the tasks that were created there, and those that name project 7."""
    fields = {normalized(name): value for name, value in record.items()} | record.get(ASIDE, {})
    return all(
        any(key in query_forms(fields.get(noun + suffix)) for suffix in ("", "id", "s", "ids"))
        for noun, key in owners.items()
    )
