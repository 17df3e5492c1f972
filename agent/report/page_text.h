#pragma once

/* page/page.html with its style and scripts inlined, made by page/embed.cmake. */
extern const unsigned char page_text[];
