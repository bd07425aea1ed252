"""The user's own program, run on every runtime or recorded.

probes/hook reports each session and call through a journal. The baseline's calls are kept on disk,
and every later call is compared with the baseline's answer to the same inputs. Only the calls that
a verdict can rest on are kept. As samples, they then go the way of a model's.
"""
