import pytest

import mergescope
from mergescope import Corpus
from mergescope.corpus.spreading import dask_executor
from tests.analysis.compare.models import NOVEL, samples
from tests.corpus.uploads import as_jsonl, folder_of

distributed = pytest.importorskip("distributed")


def test_a_dask_cluster_gives_what_one_process_does(tmp_path):
    lines = NOVEL.splitlines()
    rows = [{"text": line, "lang": "ab"[len(line) % 2]} for line in lines] + [{"text": None, "lang": "a"}]
    files = {f"{start}.jsonl": as_jsonl(rows[start::5]) for start in range(5)}
    corpus = Corpus(folder_of(tmp_path, {**files, "picture.png": b"\0" * 50_000}), group_by="lang")
    tokenizers = dict(list(samples().items())[:2])
    alone = mergescope.compare(tokenizers, corpus=corpus, baseline="a")
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, dask_executor(cluster.scheduler_address) as executor:
        spread = mergescope.compare(tokenizers, corpus=corpus, baseline="a", executor=executor)
    assert spread.to_dict() == alone.to_dict()
    assert spread.html() == alone.html()
    assert spread.to_dict()["malformed"]["count"] == 2
