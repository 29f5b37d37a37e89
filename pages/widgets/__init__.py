"""What the pages share. The JavaScript and CSS, which only draw and take input, are in web/."""
