"""Drawing parts that several pages share, each beside its JavaScript and CSS. JavaScript only draws and takes input."""
