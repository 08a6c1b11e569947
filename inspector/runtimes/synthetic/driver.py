from concurrent.futures import ThreadPoolExecutor

from inspector import _native
from inspector.errors import AllocationError, InputError
from inspector.runtimes.job import Job
from inspector.runtimes.synthetic import LIFETIMES, SIZES
from inspector.trace.vocabulary import Borrower, Evidence


def run(job: Job) -> None:
    values, threads = job.settings, job.threads or 1
    if not 0 < values["smallest"] <= values["largest"]:
        raise InputError("The setting `smallest` must be above 0 and no more than `largest`.")
    sizes = SIZES.index(values["sizes"]), values["smallest"], values["largest"]
    lifetimes = LIFETIMES.index(values["lifetimes"]), values["live"]
    job.begin(Evidence.SCRIPTED)
    with job.phase("create"):
        owner = job.create_owner("synthetic", job.backend or "host")
        leases = [owner.begin_lease(Borrower.SESSION, f"thread {n + 1}") for n in range(threads)]
        seeds = [values["seed"] << 16 | thread for thread in range(threads)]
        churns = [_native.Churn(owner, *sizes, *lifetimes, seed) for seed in seeds]
    try:
        with ThreadPoolExecutor(threads) as pool:
            for index in range(job.runs):
                with job.run(index, owner):
                    results = [pool.submit(churn.run, values["allocations"]) for churn in churns]
                    succeeded = [result.result() for result in results]
                    if not all(succeeded):
                        raise AllocationError(f"A request was refused: {owner.diagnostic}.")
    finally:
        with job.phase("release"):
            for churn, lease in zip(churns, leases, strict=True):
                churn.free_all()
                owner.end_lease(lease)
            owner.dispose()
