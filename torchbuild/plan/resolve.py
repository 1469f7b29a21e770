"""The plan for a source build: the order in which the concerns have their say."""

from torchbuild.model import Plan, Request, Site, Source
from torchbuild.plan import (
    blas,
    compiler,
    cuda,
    features,
    inherited,
    jobs,
    limits,
    linking,
    mpi,
    mpi_gpu,
    nccl,
    optional,
    overrides,
    python,
    shortcuts,
    support,
)
from torchbuild.plan.draft import SourceDraft


def resolve(site: Site, source: Source, request: Request) -> Plan:
    draft = SourceDraft(site, request, source.version, source, source=source, facts=limits.first_facts(site, source))
    draft.report(*site.findings)
    if not source.from_tree:
        draft.pending.append("source")
    python.check(draft)
    preparation = features.choose(draft)
    vectors = shortcuts.choose_vectors(draft)
    # Until one is chosen, toolkits are held against the glibc of the likeliest compiler.
    for likeliest in compiler.in_order_of_preference(draft)[:1]:
        draft.learn(glibc=limits.facts_of(likeliest, site, request)["glibc"])
    toolkit = cuda.choose(draft)
    chosen_compiler = compiler.choose(draft, toolkit)
    if chosen_compiler:
        draft.learn(**limits.facts_of(chosen_compiler, site, request))
    chosen_mpi = mpi.choose(draft, chosen_compiler)
    if chosen_mpi:
        draft.learn(mpich=chosen_mpi.version if chosen_mpi.flavor == "mpich" else "")
        mpi_gpu.for_own_backend(draft, chosen_mpi, toolkit)
    chosen_nccl = nccl.choose(draft, toolkit)
    if draft.is_on("USE_NCCL"):
        mpi_gpu.use_fast_network(
            draft, "cuda", chosen_nccl.version if chosen_nccl else nccl.known_version(source.version)
        )
    optional_libraries = optional.choose(draft, toolkit)
    blas.choose(draft)
    linking.arrange(draft, chosen_mpi, chosen_compiler)
    limits.apply(draft)
    inherited.review(draft)
    overrides.apply(draft, source.options)
    features.check(draft)
    support.note_what_is_untried(draft, chosen_mpi, toolkit)
    job_count = jobs.choose(draft)
    is_unity_build = shortcuts.is_unity_build(draft)
    ways_to_save = shortcuts.for_compiler(draft, chosen_compiler)
    seconds, disk_bytes = jobs.estimate(draft, job_count, is_unity_build=is_unity_build, shortcuts=ways_to_save)
    return draft.finish(
        source=source,
        profile=request.profile,
        preparation=preparation,
        batched=is_unity_build,
        cpu_vectors=vectors,
        shortcuts=ways_to_save,
        jobs=job_count,
        compiler=chosen_compiler,
        mpi=chosen_mpi,
        cuda=toolkit,
        nccl=chosen_nccl,
        optional_libraries=optional_libraries,
        estimated_seconds=seconds,
        estimated_disk_bytes=disk_bytes,
    )
