#include "page.h"

#include "fatal.h"

#include <stdarg.h>
#include <stdio.h>

static const char style[] =
    "body { display: flex; flex-direction: column; margin: 0 auto; padding: 16px 24px; max-width: 1280px;\n"
    "       font: 14px/1.4 system-ui, sans-serif; color: #1c2430; background: #fff }\n"
    "h1 { order: -2; margin: 0; font-size: 24px }\n"
    "h1 small, figcaption, .quiet, .unsupported { color: #667080; font-weight: normal }\n"
    "h2 { margin: 24px 0 10px; padding-bottom: 4px; font-size: 17px; border-bottom: 2px solid }\n"
    "h1 small { font-size: 14px }\n"
    "figure { margin: 0 0 18px; min-width: 0 }\n"
    "figcaption { margin-bottom: 6px }\n"
    "figcaption b { color: #1c2430 }\n"
    ".alarm { order: -1; margin: 10px 0 0; padding: 8px 12px; color: #fff; background: #b3261e; font-weight: bold }\n"
    ".wide { overflow-x: auto }\n"
    "table { border-collapse: collapse; white-space: nowrap; font-variant-numeric: tabular-nums }\n"
    "th, td { padding: 3px 10px; text-align: left; border-bottom: 1px solid #e2e6ec }\n"
    ".number { text-align: right }\n"
    ".matrix td.quiet { min-width: 22em; font-size: 12px; line-height: 1.1; white-space: normal }\n"
    ".chosen { background: #dff3e4; font-weight: bold }\n"
    ".wrong { background: #b3261e; color: #fff; font-weight: bold }\n"
    ".key::before { content: ''; display: inline-block; width: 9px; height: 9px; margin-right: 5px;\n"
    "               border-radius: 50%; background: var(--colour) }\n"
    ".charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(480px, 100%), 1fr)); gap: 0 32px }\n"
    ".cases { columns: 270px; column-gap: 24px; font-size: 12px }\n"
    ".bars { display: grid; grid-template-columns: 9.5em 1fr 4.5em; gap: 1px 6px; align-items: center;\n"
    "        margin-bottom: 10px; break-inside: avoid }\n"
    ".bars b { grid-column: 1 / -1; overflow-wrap: anywhere }\n"
    ".bar { height: 11px; min-width: 1px; background: var(--colour) }\n"
    "svg { width: 100%; max-width: 720px; font-size: 11px }\n"
    "svg .grid { stroke: #e2e6ec }\n"
    "svg .roof { fill: none; stroke: #1c2430; stroke-width: 2 }\n"
    "svg text { fill: #1c2430; stroke: #fff; stroke-width: 3; paint-order: stroke }\n"
    "circle { fill: var(--colour); opacity: 0.55 }\n"
    "circle.chosen { opacity: 1; stroke: #1c2430 }\n";

/* No red, which means wrong. */
static const char *const colours[PAGE_COLOURS] = {"#8c96a5", "#2f6fd0", "#e69f00", "#1a9e77", "#8a5cc7", "#56b4e9",
                                                  "#cc79a7", "#8c6d31", "#a6b925", "#1f3a6e", "#17becf", "#4d4d4d"};

static int depth;

void page_open(void) {
    if (depth++) return;
    printf("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
           "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
           "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
           "<title>Lathe report</title>\n<style>\n%s",
           style);
    for (int i = 0; i < PAGE_COLOURS; i++) printf(".c%d { --colour: %s }\n", i, colours[i]);
    printf("</style>\n</head>\n<body>\n<h1>Lathe report <small>version %s</small></h1>\n", lathe_version());
}

void page_close(void) {
    if (!--depth) puts("</body>\n</html>");
}

void page_text(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    for (const char *at = allocated(length < 0 ? NULL : text); *at; at++) {
        switch (*at) {
        case '&': printf("&amp;"); break;
        case '<': printf("&lt;"); break;
        case '>': printf("&gt;"); break;
        case '"': printf("&quot;"); break;
        default: putchar(*at);
        }
    }
    free(text);
}
