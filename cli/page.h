/* One HTML page on standard output, which needs no other file and runs no script. */
#ifndef LATHE_CLI_PAGE_H
#define LATHE_CLI_PAGE_H

/* These nest. Only the outermost pair writes anything. */
void page_open(void);
void page_close(void);

/* Like printf, but the result is text, in an element or in an attribute. Every user's string goes through here. */
void page_text(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The classes c0, c1... set the variable --colour. */
enum { PAGE_COLOURS = 12 };

#endif
