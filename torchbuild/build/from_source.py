"""The stages of a build from source, in order."""

from collections.abc import Callable
from pathlib import Path

from torchbuild import source
from torchbuild.build import (
    configure,
    distcc,
    downloads,
    environment,
    gate,
    handover,
    install,
    mpi4py,
    preflight,
    resources,
    toolchain,
    wheel,
)
from torchbuild.build.compile import compile_tree
from torchbuild.build.context import Context, Options, Outcome, Progress, opened
from torchbuild.model import Failure, Request, Site, Source, error, warning
from torchbuild.plan import resolve_best
from torchbuild.source import nccl
from torchbuild.source.locate import require_version


def build(outcome: Outcome, request: Request, detect: Callable[[], Site], options: Options, progress: Progress) -> None:
    """Carry out `outcome.plan`, recording in `outcome` how far it came. Raises Failure.

    `detect` is called again once the MPI is in place.
    """
    with opened(outcome, options, progress) as context:
        work = context.work
        if options.nodes > 1 and not (options.fetch_only or options.configure_only):
            context.report(*distcc.check(context.plan, options.nodes, options.smoke_options.launcher))
        with context.stage("source"):
            tree = _provide_source(context, request)
            revision = _revision(context, tree)
        # torch warns at every import without NumPy, and must have one like that it was built with.
        numpy = [each for each in tree.build_requirements if each.startswith("numpy")]
        if options.fetch_only:
            with context.stage("fetch"):
                downloads.gather(context, [*tree.build_requirements, *tree.run_requirements])
                if request.with_mpi4py:
                    mpi4py.fetch(context)
            return
        with context.stage("environment"):
            assert context.plan.python
            context.report(*resources.check_condas_torch(Path(context.plan.python.target)))
            context.report(*resources.check_debian_packages(context.plan))
            environment.provide(context, tree.build_requirements)
            downloads.require(context, [*tree.run_requirements, *numpy])
            if context.plan.needs_mpi_wheel:
                install.mpi_wheel(context, detect)
                context.replan(resolve_best(context.site, [tree], request))
            env = toolchain.for_compiling(context)
        with context.stage("preflight"):
            preflight.check(context, env)
        with context.stage("configure"):
            output = configure.configure(context, env)
        with context.stage("gate"):
            context.report(*gate.check_source_build(context.plan, work.build_dir, output))
            configure.accept(context)
            temporary = wheel.room_for_temporary_files(context)
        if options.configure_only:
            return
        if request.with_mpi4py:
            with context.stage("mpi4py"):
                mpi4py.build(context)
        with context.stage("compile"):
            compile_tree(context, env | temporary)
        with context.stage("wheel"):
            outcome.wheel = wheel.pack(context, env | temporary, work.tree)
            wheel.check_version(wheel.version_of(outcome.wheel), context.plan)
            staged = install.stage(context, outcome.wheel, *numpy)
            context.report(*wheel.check_libraries(staged, context.plan, work.root))
        if options.test:
            with context.stage("test"):
                install.test(context, staged)
        with context.stage("install"):
            handover.deliver(context, request, revision, *numpy)


def _provide_source(context: Context, request: Request) -> Source:
    wanted, folder = context.plan.source, context.work.tree
    if source.needs_network(wanted, folder):
        _require_network(context, "PyTorch's source")
    source.fetch(wanted, folder, context.log)
    tree = source.inspect(folder, wanted.kind, wanted.location)
    require_version(tree.version, request)
    context.replan(resolve_best(context.site, [tree], request))
    if location := nccl.lacking(context.plan, folder):
        _require_network(context, "NCCL's source")
        nccl.fetch_nccl(location, folder, context.log)
    return tree


def _require_network(context: Context, what: str) -> None:
    if context.options.offline:
        cause = f"{what} has not been fetched into {context.work.root}."
        raise Failure(error("not-fetched", cause, environment.OFFLINE_FIX))


def _revision(context: Context, tree: Source) -> str:
    revision, recorded = source.revision(tree, context.work.tree), context.options.recorded_revision
    if recorded and revision != recorded:
        cause = f"The source is now {revision or 'of no known revision'}, and the record was built from {recorded}."
        context.report(warning("source-differs", cause, "name the same source with --source, if you need that build"))
    return revision
