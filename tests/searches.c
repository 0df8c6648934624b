/* What keeps a plan from wisdom quick: a solver that is asked for one configuration does not estimate the others. The
 * linker sends each offer through here, with --wrap. */
#include "base/arith.h"
#include "plan/offers.h"
#include "plan/plan.h"
#include "plan/weights.h"
#include "support.h"

#include <stdlib.h>

static long offered;

void real_offer(struct offers *offers, const struct offer *offer) __asm__("__real_lt_offer");
void counted_offer(struct offers *offers, const struct offer *offer) __asm__("__wrap_lt_offer");

void counted_offer(struct offers *offers, const struct offer *offer) {
    offered++;
    real_offer(offers, offer);
}

static void find_each_again(const struct task *task, const struct solver *solver) {
    enum { FEW = 160 }; /* a search that is no longer than this need not skip anything */
    const struct lathe_plan_options options = lathe_plan_defaults();
    struct offers all;
    assert_ok(lt_offers_collect(task, solver, &options, &all));
    for (const struct offer *offer = all.kept; offer < all.kept + all.count; offer++) {
        char config[LATHE_CONFIG_TEXT_SIZE];
        lt_config_text(solver, offer, config);
        struct match match;
        offered = 0;
        assert_ok(lt_offer_find(task, solver, config, &options, &match));
        if (!match.found || offered > FEW) fail_msg("%s %s: %ld were offered", solver->name, config, offered);
        assert_int_equal(match.offer.scratch_bytes, offer->scratch_bytes);
        assert_true(lt_packing_equal(&match.offer.packing, &offer->packing));
    }
    free(all.kept);
}

TEST(a_known_configuration_is_found_without_the_others) {
    static const char *const texts[] = {"conv c=256 k=256 in=96x96 kernel=3 pad=1",
                                        "conv c=256 k=256 groups=256 in=96x96 kernel=3 layout=channels_last",
                                        "conv c=512 k=256 in=64x64 kernel=1",
                                        "conv_transpose c=256 k=128 in=2000 kernel=16 stride=8",
                                        "matmul m=2048 n=512 k=1024 w=f16",
                                        "matmul m=4096 n=2 k=4096 w=q4_0"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const struct lathe_problem problem = parsed(texts[i]);
        const struct lathe_plan_options options = lathe_plan_defaults();
        struct task task;
        assert_ok(lt_task(tested.device, &problem, &options, &task));
        for (const struct solver *const *solver = tested.device->solvers; *solver; solver++)
            if ((*solver)->families & task.family) find_each_again(&task, *solver);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_known_configuration_is_found_without_the_others)};
    return cmocka_run_group_tests(tests, set_up_device, tear_down_device);
}
