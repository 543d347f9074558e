// Routes a support message to a team. Replace it with a call to your own agent.
import { run } from "./goldgate.mts";

const TEAMS = {
  billing: ["invoice", "refund", "charged"],
  accounts: ["password", "log in", "email address"],
  shipping: ["parcel", "delivery", "tracking"],
};

run(async ({ message }: { message: string }, ctx) => {
  for (const [team, words] of Object.entries(TEAMS)) {
    if (words.some((word) => message.toLowerCase().includes(word))) return { team };
  }
  ctx.escalate("no team deals with this");
});
