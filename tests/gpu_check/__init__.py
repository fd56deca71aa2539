"""`make gpu-check`: trains, serves and swaps on CUDA, and says what ran where.

It needs no network and no data: the networks have their real sizes but random weights, and learn
colours. So it shows that the path works, and says nothing of accuracy.
"""
