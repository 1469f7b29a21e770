from torchbuild import process
from torchbuild.launch import Job, Layout, Setup, post_mortem

TIMED_OUT = process.Result(-9, timed_out=True)


def event(kind, rank, **facts):
    return {"event": kind, "rank": rank, "host": f"n{rank}", **facts}


def setup(ranks):
    return Setup("python", Layout(ranks), None, {}, 5)


def test_a_peers_broken_pipe_is_not_blamed_even_if_it_arrives_first():
    echo = event("end", 0, check="ddp", status="fail", detail="RuntimeError: Connection closed by peer [10.0.0.2]:1")
    crash = event("died", 1, code=-11, last_lines=[])
    first = post_mortem.first_failure(Job(events=[echo, event("died", 0, code=1, last_lines=[]), crash]))
    assert (first.rank, first.code) == (1, -11)


def test_in_a_large_hang_the_odd_rank_comes_first():
    events = [event("hello", rank, variables={"rank": "PMI_RANK"}) for rank in range(99)]
    events += [event("start", rank, check="broadcast" if rank == 71 else "ddp") for rank in range(99)]
    cause = post_mortem.unfinished("gloo", setup(100), Job(events=events, ending=TIMED_OUT)).cause
    assert "rank 99 never started; rank 71 on n71 was in broadcast; rank 0 on n0, " in cause
    assert cause.endswith(" and 90 more were in ddp.")


def test_waiting_in_the_queue_is_no_hang():
    job = Job(other_lines=["srun: job 3 queued and waiting for resources"], ending=TIMED_OUT)
    assert post_mortem.unfinished("mpi", setup(2), job).id == "no-allocation"


def test_a_launcher_that_numbers_no_rank():
    job = Job(events=[event("hello", 0, variables={"rank": ""})] * 2, ending=TIMED_OUT)
    assert post_mortem.unfinished("gloo", setup(2), job).id == "unknown-launcher"


def test_the_last_words_of_a_crash_are_not_the_end_of_open_mpis_backtrace():
    lines = [
        "[n1:17] Signal: Aborted (6)",
        "[n1:17] [ 3] /lib/x86_64-linux-gnu/libc.so.6(abort+0xd3)[0x7f2b9b07b472]",
        "[n1:17] *** End of error message ***",
    ]
    assert post_mortem.best_error_line(lines[::-1]) == lines[0]
