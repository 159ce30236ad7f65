// Each request retries one batch of turns. This asks for the next, as the button would.
"use strict";
document.querySelector("#ak-next-batch")?.requestSubmit();
