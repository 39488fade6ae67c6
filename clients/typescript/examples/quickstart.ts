// Remembers a chat with one customer, and recalls it in the next.
import { Loom } from "loom-fabric";

const loom = new Loom({ entity: "support", project: "shop" });
await loom.append("Refunds over 200 euros need a second approval.");

const customer = loom.scoped({ user_id: "u-1042" });
await customer.record(
  [
    { role: "user", content: "Please leave my parcels at the side door." },
    { role: "assistant", content: "Noted: your parcels go to the side door." },
  ],
  { session_id: "chat-1" },
);

for (const hit of await loom.search("refund approval")) console.log(`${hit}`);
console.log(`${await customer.lens({ focus: "Where should my parcel be left?" })}`);
