"""What changed in a process's resident memory from one census to another."""

from inspector.analysis.accounts import Memory, Resident
from inspector.trace.vocabulary import Account


def account_changes(before: Memory, after: Memory) -> list[tuple[Account, int, int]]:
    """The accounts that differ, with their bytes at both moments, by the size of the change."""
    rows = [(account, before.accounts[account], after.accounts[account]) for account in Account]
    return sorted((row for row in rows if row[1] != row[2]), key=lambda row: -abs(row[2] - row[1]))


def site_changes(before: Memory, after: Memory) -> list[tuple[Resident, int, int]]:
    """The same for sites. Owners' live blocks are left out, since their own events say more."""
    old, new = ({site.identity: site for site in memory.sites} for memory in (before, after))
    rows = [
        (site, old[key].bytes if key in old else 0, new[key].bytes if key in new else 0)
        for key, site in (old | new).items()
        if site.account != Account.RUNTIME_LIVE
    ]
    return sorted((row for row in rows if row[1] != row[2]), key=lambda row: -abs(row[2] - row[1]))
