"""A process's resident memory as a tree: by account and site, or by stack."""

from dataclasses import dataclass

from inspector.analysis.accounts import Memory, Resident
from inspector.analysis.breakdown import Branch
from inspector.analysis.source_frames import short_frame
from inspector.trace.vocabulary import Account

NO_SITE = "(no site)"
_DEEPEST = 200


@dataclass
class ResidentBranch(Branch):
    subject: Account | Resident | None = None  # an account, or the largest site under it
    is_estimate: bool = False


def _path(site: Resident, by_stack: bool) -> list[str]:
    if not by_stack or not site.stack:
        return [site.account.key, site.title]
    frames = [short_frame(frame) for frame in site.stack[:_DEEPEST]]
    return frames if site.title in frames else [*frames, site.title]


def _add(root: ResidentBranch, path: list[str], site: Resident) -> None:
    branch = root
    for name in path:
        subject = site.account if name in (site.account.key, NO_SITE) else site
        child = branch.children.setdefault(name, ResidentBranch(name, subject=subject))
        assert isinstance(child, ResidentBranch)
        branch = child
        branch.bytes += site.bytes
        branch.count += site.block_count
        branch.is_estimate |= site.is_estimate and subject is site


def _tidy(branch: Branch) -> None:
    """Sorts largest first, and shortens a chain of frames without a fork to its last one."""
    children = sorted(branch.children.values(), key=lambda child: -child.bytes)
    for child in children:
        assert isinstance(child, ResidentBranch)
        while isinstance(child.subject, Resident) and len(child.children) == 1:
            (only,) = child.children.values()
            if only.bytes != child.bytes or child.name == child.subject.title:
                break
            child.name, child.children = only.name, only.children
        _tidy(child)
    branch.children = {f"{at} {child.name}": child for at, child in enumerate(children)}


def resident_tree(memory: Memory, by_stack: bool) -> ResidentBranch:
    """Its top branches add up to the RSS. What has no stack stays under its account."""
    root = ResidentBranch("RSS", memory.rss_bytes)
    for site in memory.sites:
        _add(root, _path(site, by_stack), site)
    for account, size in memory.accounts.items():
        if (rest := size - sum(site.bytes for site in memory.sites_of(account))) > 0:
            path = [account.key, NO_SITE] if account.key in root.children else [account.key]
            _add(root, path, Resident(NO_SITE, account, rest))
    _tidy(root)
    return root
