"""Every way in which a VIP's intent changes. Whether a cluster is ready or healthy is never one of them.

    what happens                   the intent
    a cluster joins                notes it; on standby if it is new, and configured so
    a cluster waits for routes     notes who is there
    source ranges come into force  notes them
    a cluster leaves               notes when, and keeps its place; the others serve meanwhile
    another arrives, an hour on    forgets it; but one that traffic was moved away from stays on standby
    a cluster is evicted           forgets it wholly
    a stand-in is reconfigured     ends its standby
    a cluster has kept a later     becomes that one
    shift                          takes the split, and ends a migration
    shift --clear                  drops the split; who was on standby, and has not arrived, is so again
    a step of migrate              takes the split; the first also notes what a rollback restores
    a rollback                     restores that
    adopt, and its undo            becomes blank

The last five are commands: they sign it, and outrank all that came before. Each function takes a record that
has the entries as they will be, and returns it with the new intent.
"""

from collections.abc import Mapping
from dataclasses import replace

from akelb.model import Phase, Record
from akelb.model.steering import EARLIER_RELEASE, RETURN_WITHIN, Author, Intent, Migration, Serial, Split
from akelb.planning.traffic.shares import is_on_standby, stands_in

EVICTION = 1000  # the revisions that one counts for


def joined(record: Record, cluster: str, now: float, *, on_standby: bool = False) -> Record:
    """Notes every cluster that has come. An earlier release leaves its own comings and goings to us."""
    if not (record.intent or on_standby):
        return record
    intent = _with_times(record.intent, now)
    # Only its own controller knows whether a cluster that left long ago returns on standby.
    present = [name for name in _present(record) if name == cluster or not _is_relic(record, name, now)]
    arrivals = [name for name in present if intent.clusters.get(name, 0) is not None]
    has_stranger = not intent.clusters.keys() >= set(arrivals)
    came_on_standby = set(arrivals) & set(intent.standby) - {cluster}  # under an earlier release
    for name, at in intent.clusters.items():
        # A cluster at 0 has no share to lose, so only a stranger is a reason to give up its split.
        is_due = has_stranger if _is_moved_away(intent, name) else bool(arrivals)
        if at is None or now - at <= RETURN_WITHIN:
            continue
        if is_due:
            intent = _without(intent, name, for_good=False)
        elif name in arrivals:
            intent = replace(intent, standby=_sorted(*intent.standby, name))
    intent = replace(intent, standby=_sorted(*intent.standby, *(came_on_standby - intent.clusters.keys())))
    for name in intent.clusters.keys() & record.entries.keys() - set(_present(record)):
        intent = _without(intent, name, for_good=True)
    if on_standby and cluster not in intent.clusters:
        stand_in = cluster if record.entries.keys() == {cluster} and not intent.clusters else intent.stand_in
        intent = replace(intent, standby=_sorted(*intent.standby, cluster), stand_in=stand_in)
    return _revised(record, replace(intent, clusters={**intent.clusters, **dict.fromkeys(present)}))


def noted(record: Record) -> Record:
    """Notes the clusters that are there, so that one which waits for routes never forgets whose they are."""
    return _revised(record, _knowing(record))


def with_clients(record: Record, clients: Mapping[str, tuple[str, ...]]) -> Record:
    if clients == record.intent.clients:
        return record
    return _revised(record, replace(_knowing(record), clients=clients))


def left(record: Record, cluster: str, now: float) -> Record:
    if record.key.cluster:
        return record
    intent = _knowing(record)
    return _revised(record, replace(intent, clusters={**intent.clusters, cluster: int(now)}))


def evicted(record: Record, cluster: str) -> Record:
    """Only revises the intent: on a device that has just gone back, it must not outrank a later split.

    It does outrank the comings and goings that clusters note there before one of them recalls it.
    """
    if not names(record.intent, cluster):
        return record
    return _revised(record, _without(_knowing(record), cluster, for_good=True), EVICTION)


def names(intent: Intent, cluster: str) -> bool:
    return cluster in (*intent.clusters, *intent.standby, *intent.clients, *(intent.split or ()))


def reconfigured(record: Record, cluster: str) -> Record:
    """Takes note that a cluster's configuration does not ask for standby."""
    if record.split is not None or not stands_in(record, cluster):
        return record
    standby = tuple(each for each in record.intent.standby if each != cluster)
    return _revised(record, replace(record.intent, standby=standby, stand_in=""))


def recalled(record: Record, kept: Intent) -> Record:
    """Puts back an intent that the device has lost.

    Of the clusters that it does not know, one that has joined on standby since stays so. So does one that an
    older command knew: it has been forgotten since, and only the device's going back has returned it.
    """
    if kept.serial <= record.intent.serial:
        return record
    older = record.intent
    held = {*older.standby, *(older.clusters if older.serial.said else ())}
    newcomers = (held & record.entries.keys()) - kept.clusters.keys()
    return _revised(replace(record, intent=kept), replace(kept, standby=_sorted(*kept.standby, *newcomers)))


def shifted(record: Record, split: Split, by: Author) -> Record:
    return _said(record, _ending_migration(_with_split(record, split)), "shift", by)


def cleared(record: Record, by: Author) -> Record:
    """Lets the annotations apply again. The clusters that have left at 0 percent are not asked back."""
    if record.split is None:
        return record
    intent = _knowing(record)
    away = (each for each in intent.clusters if each not in record.staying and _is_moved_away(intent, each))
    intent = replace(intent, split=None, standby=_sorted(*intent.standby, *away))
    return _said(record, _ending_migration(intent), "shift --clear", by)


def stepped(record: Record, source: str, target: str, split: Split, run: int, by: Author) -> Record:
    migration = record.migration
    if migration is None or (migration.source, migration.target) != (source, target):
        migration = Migration(source, target, record.split, record.intent.standby)
    intent = _with_split(record, split)
    has_arrived = split[target] and not split[source]
    standby = tuple(each for each in intent.standby if each != target or not has_arrived)
    intent = replace(intent, standby=standby, migration=migration, run=run or intent.run)
    return _said(record, intent, "migrate", by)


def restored(record: Record) -> Record:
    """Returns the record as the rollback of its migration leaves it, before that is signed."""
    intent = _knowing(record)
    assert intent.migration is not None
    split = {name: share for name, share in (intent.migration.split or {}).items() if name in intent.clusters}
    others = {*intent.standby} - {intent.migration.source}
    standby = _sorted(*others, *intent.clusters.keys() & intent.migration.standby)
    intent = replace(intent, split=split if any(split.values()) else None, standby=standby, migration=None)
    return replace(record, intent=intent)


def rolled_back(record: Record, why: str, by: Author, split: Split | None = None) -> Record:
    """Restores what the migration began from, or sets `split` in the place of that one's."""
    record = restored(record)
    intent = _with_split(record, split) if split else record.intent
    return replace(record, intent=intent.signed("rollback", by, why))


def adopted(record: Record, now: float) -> Record:
    """Outranks what a cluster may have kept from an earlier VIP of this name, or an earlier adoption."""
    return replace(record, intent=Intent(serial=record.intent.serial.after(now), stored=record.intent.stored))


def undone(record: Record) -> Record:
    return replace(record, intent=Intent(serial=record.intent.serial.after(), stored=record.intent.stored))


def _present(record: Record) -> list[str]:
    return [name for name, entry in record.entries.items() if entry.phase is not Phase.EVICTED]


def _is_relic(record: Record, cluster: str, now: float) -> bool:
    """Tells whether a restore has brought back the entry of a cluster whose time to return has passed."""
    at = record.intent.clusters.get(cluster)
    return bool(at and record.entries[cluster].since <= at < now - RETURN_WITHIN)


def _knowing(record: Record) -> Intent:
    """Returns the intent with every cluster that is there. A blank one has followed none."""
    return replace(record.intent, clusters={**record.intent.clusters, **dict.fromkeys(_present(record))})


def _with_times(intent: Intent, now: float) -> Intent:
    """Dates what an earlier release has done."""
    if intent.command == EARLIER_RELEASE and not intent.author.at:
        intent = replace(intent, author=Author(at=int(now)))
    return replace(
        intent, clusters={name: int(now) if at == 0 else at for name, at in intent.clusters.items()}
    )


def _is_moved_away(intent: Intent, cluster: str) -> bool:
    return intent.split is not None and not intent.split.get(cluster)


def _without(intent: Intent, cluster: str, *, for_good: bool) -> Intent:
    """Forgets a cluster. If that leaves nobody who is meant to serve, those who do serve take over."""
    clusters = {name: at for name, at in intent.clusters.items() if name != cluster}
    split = {name: share for name, share in (intent.split or {}).items() if name != cluster}
    stays_back = _is_moved_away(intent, cluster) or (intent.split is None and cluster in intent.standby)
    standby = {*intent.standby, cluster} if stays_back and not for_good else {*intent.standby} - {cluster}
    migration, stand_in = intent.migration, intent.stand_in * (intent.stand_in != cluster)
    if len(clusters) < 2 or (intent.split is not None and not any(split.values())):
        intent, split, migration = replace(intent, command="", author=Author(), why=""), {}, None
    if migration and cluster in (migration.source, migration.target):
        migration = None
    if migration and for_good and {*migration.standby} >= clusters.keys():
        migration = replace(migration, standby=())
    if standby >= clusters.keys() and (len(clusters) < 2 or for_good or not stays_back):
        standby -= {stand_in} & clusters.keys() or clusters.keys()
    return replace(
        intent,
        split=split or None,
        standby=_sorted(*standby),
        stand_in=stand_in * (stand_in in standby),
        clusters=clusters,
        migration=migration,
        clients={name: each for name, each in intent.clients.items() if name != cluster or not for_good},
    )


def _with_split(record: Record, split: Split) -> Intent:
    intent = _knowing(record)
    serving = [each for each in intent.clusters if not is_on_standby(record, each)]
    return intent.with_split(
        {name: share for name, share in split.items() if name in intent.clusters}, serving
    )


def _ending_migration(intent: Intent) -> Intent:
    return replace(intent, migration=intent.migration and replace(intent.migration, overridden=True))


def _said(record: Record, intent: Intent, command: str, by: Author) -> Record:
    """Signs what a command has changed. One that is run again changes nothing."""
    return record if intent == _knowing(record) else replace(record, intent=intent.signed(command, by))


def _revised(record: Record, intent: Intent, by: int = 1) -> Record:
    if intent == record.intent:
        return record
    return replace(
        record, intent=replace(intent, serial=Serial(intent.serial.said, intent.serial.revised + by))
    )


def _sorted(*clusters: str) -> tuple[str, ...]:
    return tuple(sorted(set(clusters)))
