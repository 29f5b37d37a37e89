"""The answers on the Learn page. Each is computed for one tokenizer and one example, so that it is true of them."""
