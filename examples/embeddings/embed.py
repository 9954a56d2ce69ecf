from functools import cache, partial

import numpy as np
import onnxruntime
import pyarrow as pa
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation


@cache  # Each task process loads the model once.
def load(model, revision):
    download = partial(hf_hub_download, model, revision=revision)
    tokenizer = Tokenizer.from_file(download("tokenizer.json")).compile()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Every core has a task of its own.
    return tokenizer, onnxruntime.InferenceSession(download("onnx/model.onnx"), options)


def embed(model, revision, batch):
    tokenizer, session = load(model, revision)
    texts = batch["text"].to_pylist()
    tokens = tokenizer.encode_batch(texts, padding=Padding(), truncation=Truncation(256))
    ids, mask = np.array([t.ids for t in tokens]), np.array([t.attention_mask for t in tokens])
    feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    sums = session.run(None, feed)[0].sum(axis=1, where=mask[..., None] == 1)
    vectors = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return pa.record_batch({"id": batch["id"], "vector": list(vectors)})


def job(docs, *, model, revision):
    # Texts are padded to their batch's longest, which on a CPU costs more than large batches save.
    return docs.map_batches(partial(embed, model, revision), size=4)
