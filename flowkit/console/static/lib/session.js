// Who is signed in, and what they may do.

import { need, optional, post } from "./api.js";

const info = () => optional(() => need(["info"], {}, { every: 5 }));

/** Both are false until the server has said. */
export const canChange = () => info()?.read_only === false;
export const isReadOnly = () => info()?.read_only === true;

/** The server answers this page's address with its sign-in form, which leads back here. */
export const signIn = () => location.reload();

export const signOut = () => post(["sign-out"]).then(signIn);
