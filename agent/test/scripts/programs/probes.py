"""Makes and frees one object of 40 MiB, and prints its address in between."""

held = [bytes(9 << 20) for _ in range(3)]  # oakum starts once the heap has grown
thing = bytes(40 << 20)
print("object", id(thing), flush=True)
del thing
