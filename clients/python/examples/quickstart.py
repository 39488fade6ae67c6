"""Remembers a chat with one customer, and recalls it in the next."""

from loom_fabric import Loom

loom = Loom(entity="support", project="shop")
loom.append("Refunds over 200 euros need a second approval.")

customer = loom.scoped(user_id="u-1042")
customer.record(
    [
        {"role": "user", "content": "Please leave my parcels at the side door."},
        {"role": "assistant", "content": "Noted: your parcels go to the side door."},
    ],
    session_id="chat-1",
)

for hit in loom.search("refund approval"):
    print(hit)
print(customer.lens(focus="Where should my parcel be left?"))
