#include "roofline.h"

#include "fatal.h"
#include "page.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* In the picture's own units. */
enum { WIDTH = 600, HEIGHT = 400, LEFT = 58, RIGHT = 584, TOP = 10, BOTTOM = 360, LINE = 12, LETTER = 7 };

struct axis {
    double least, most; /* powers of ten */
    double from, to;    /* where those are drawn */
};

struct plot {
    struct axis x, y;
    struct box *labels;
    size_t label_count;
};

struct box {
    double left, right, baseline;
};

static void include(struct axis *axis, double value) {
    const double margin = 0.1;
    axis->least = fmin(axis->least, floor(log10(value) - margin));
    axis->most = fmax(axis->most, ceil(log10(value) + margin));
}

static double place(const struct axis *axis, double value) {
    return axis->from + (log10(value) - axis->least) / (axis->most - axis->least) * (axis->to - axis->from);
}

static void write_axes(const struct plot *plot) {
    for (int power = (int)plot->x.least; power <= (int)plot->x.most; power++) {
        const double value = pow(10, power), x = place(&plot->x, value);
        printf("<path class=\"grid\" d=\"M%.1f %dV%d\"/><text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%g</text>\n",
               x, TOP, BOTTOM, x, BOTTOM + 16, value);
    }
    for (int power = (int)plot->y.least; power <= (int)plot->y.most; power++) {
        const double value = pow(10, power), y = place(&plot->y, value);
        printf("<path class=\"grid\" d=\"M%d %.1fH%d\"/><text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%g</text>\n",
               LEFT, y, RIGHT, LEFT - 6, y + 4, value);
    }
    printf("<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">FLOP for each byte of x, w and y</text>\n"
           "<text transform=\"translate(12 %d) rotate(-90)\" text-anchor=\"middle\">GFLOP/s</text>\n",
           (LEFT + RIGHT) / 2, HEIGHT - 6, (TOP + BOTTOM) / 2);
}

static void write_roof(const struct plot *plot, double gbps, double gflops) {
    const double start = fmax(pow(10, plot->x.least), pow(10, plot->y.least) / gbps);
    printf("<path class=\"roof\" d=\"M%.1f %.1fL%.1f %.1fH%d\"/>\n", place(&plot->x, start),
           place(&plot->y, start * gbps), place(&plot->x, gflops / gbps), place(&plot->y, gflops), RIGHT);
}

/* Leaves out a label that would leave the picture or cover another. The point's tooltip has the name too. */
static bool try_label(struct plot *plot, const char *name, struct box box) {
    if (box.left < LEFT || box.right > WIDTH || box.baseline < LINE) return false;
    for (const struct box *other = plot->labels; other < plot->labels + plot->label_count; other++)
        if (box.left < other->right && other->left < box.right && fabs(box.baseline - other->baseline) < LINE)
            return false;
    plot->labels[plot->label_count++] = box;
    printf("<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"middle\">", (box.left + box.right) / 2, box.baseline);
    page_text("%s", name);
    puts("</text>");
    return true;
}

static void write_point(struct plot *plot, const struct roofline_point *point) {
    const double x = place(&plot->x, point->flops_per_byte), y = place(&plot->y, point->gflops);
    printf("<circle class=\"c%d%s\" cx=\"%.1f\" cy=\"%.1f\" r=\"%d\"><title>", point->colour,
           point->chosen ? " chosen" : "", x, y, point->chosen ? 5 : 3);
    page_text("%s, %s: %.1f GFLOP/s", point->name, point->solver, point->gflops);
    puts("</title></circle>");
    const double half = (double)strlen(point->name) * LETTER / 2;
    if (point->chosen && !try_label(plot, point->name, (struct box){x - half, x + half, y - 9}))
        try_label(plot, point->name, (struct box){x - half, x + half, y + 5 + LINE});
}

void roofline_write(const struct lathe_ceilings *ceilings, const struct roofline_point *points, size_t count) {
    const double gbps = ceilings->bytes_per_second / 1e9;
    const double vector = ceilings->vector_flops / 1e9, matrix = ceilings->matrix_flops / 1e9;
    if (gbps == 0 || vector == 0) {
        puts("<p>There is no roofline, as this device's ceilings could not be measured.</p>");
        return;
    }
    struct plot plot = {
        {INFINITY, -INFINITY, LEFT, RIGHT}, {INFINITY, -INFINITY, BOTTOM, TOP}, zeroed(count, sizeof(struct box))};
    const double roofs[] = {vector, matrix};
    const int roof_count = matrix > 0 ? 2 : 1;
    for (int i = 0; i < roof_count; i++) {
        include(&plot.x, roofs[i] / gbps);
        include(&plot.y, roofs[i]);
    }
    for (size_t i = 0; i < count; i++) {
        include(&plot.x, points[i].flops_per_byte);
        include(&plot.y, points[i].gflops);
    }

    printf("<figure><figcaption><b>Roofline</b>, as measured: %.1f GB/s, %.0f GFLOP/s on vectors", gbps, vector);
    if (matrix > 0) printf(", %.0f on matrices", matrix);
    printf(". Large points are the winners. Caches and Winograd can pass the roof.</figcaption>\n"
           "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"Roofline\">\n",
           WIDTH, HEIGHT);
    write_axes(&plot);
    for (int i = 0; i < roof_count; i++) write_roof(&plot, gbps, roofs[i]);
    for (int chosen = 0; chosen <= 1; chosen++) /* the winners lie on top */
        for (size_t i = 0; i < count; i++)
            if (points[i].chosen == chosen) write_point(&plot, &points[i]);
    puts("</svg></figure>");
    free(plot.labels);
}
