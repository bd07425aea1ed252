"""From a judgement to words: matrix.json, the outline of an answer, and its formats."""
