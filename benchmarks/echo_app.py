"""The least that a live Streamlit component can do: send each keystroke to Python, and show what comes back."""

import streamlit as st

SCRIPT = """export default function ({ data, parentElement, setTriggerValue }) {
    parentElement.querySelector("textarea").oninput = (event) => setTriggerValue("text", event.target.value);
    parentElement.querySelector("p").textContent = data;
}"""

echo = st.components.v2.component("echo", html='<textarea aria-label="Text"></textarea><p></p>', js=SCRIPT)
echo(key="echo", data=st.session_state.get("echo", {}).get("text") or "", on_text_change=lambda: None)
