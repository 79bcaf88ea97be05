"""The contract in plain Python, one issue at a time."""

CLOSED = {"5", "6"}
FIELDS = {"done_ratio": ("Update Progress", 500), "assigned_to_id": ("Change Assignee", 350)}


def name(detail):
    if detail["property"] == "cf":
        return "Change Custom Field", 400
    if detail["name"] != "status_id":
        return FIELDS.get(detail["name"], ("Change Other Field", 490))
    was, now = detail["old_value"] in CLOSED, detail["new_value"] in CLOSED
    if was == now:
        return "Change Status", 900
    return ("Close Issue", 1000) if now else ("Reopen Issue", 100)


def events(issue):
    """(time, journal, sorting, position, activity, user), in order."""
    created, author = issue["created_on"], issue["author"]["id"]
    found, moves = [(created, 0, 0, 0, "Raise Issue", author)], []
    for journal in sorted(issue["journals"], key=lambda each: (each["created_on"], each["id"])):
        head, user = (journal["created_on"], journal["id"]), journal.get("user", {}).get("id")
        if journal["notes"]:
            found.append((*head, 200, 0, "Take Note", user))
        for position, detail in enumerate(journal["details"], 1):
            activity, sorting = name(detail)
            found.append((*head, sorting, position, activity, user))
            moves += [detail["old_value"]] if sorting in (100, 900, 1000) else []
    if (moves[0] if moves else str(issue["status"]["id"])) in CLOSED:
        at = created if any(event[4] == "Close Issue" for event in found) else issue["closed_on"]
        found += [(at, 0, 1000, 0, "Close Issue", author if at == created else None)] if at else []
    return sorted(found, key=lambda event: event[:4])


def throughput(issue):
    """(state, users)."""
    found = events(issue)
    activities = [event[4] for event in found]
    if str(issue["status"]["id"]) not in CLOSED:
        return "running", None
    if "Close Issue" not in activities:
        return "unknown", None
    start = activities.index("Raise Issue")
    end = max(at for at, activity in enumerate(activities) if activity == "Close Issue")
    if end < start:
        return "reversed", None
    return "done", len({event[5] for event in found[start : end + 1]} - {None})
