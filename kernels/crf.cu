// A linear-chain CRF, wholly in logarithms. A block takes one sequence at a time, with one barrier for each step.
//
// Each tag has a group of `lanes` threads, which share out the other tags: a thread's k-th is `lane + k * lanes`.
// A step's history is three vectors: its message, and the `best` and the `detail` of each tag's Arrival.
#include "common.cuh"

constexpr float LOWEST_SCORE = -1e6f;
constexpr float LOWEST_FLOAT = -3.402823466e38f;

// Unlike fmaxf, this keeps NaN.
DEVICE float at_least(float value, float floor) { return value < floor ? floor : value; }

struct Problem {
    const float* transitions;
    // Null if every transition exists.
    const unsigned char* allowed;
    // Where each sequence's steps start, and each step's token.
    const unsigned *offsets, *rows;
    float* history;
    // Room for the threads' tables, or null if they fit in shared memory.
    float* overflow;
    int sequences, tags, lanes;
    // From one vector of the history to the next.
    int pitch;
};

// A block's view of the problem.
struct Chain : Problem {
    int tag, lane, others;
    // Whether this thread writes its tag's values.
    bool leads;
    // NaN once a score has been NaN or +infinity, and else 0.
    float poison = 0.0f;
    // In shared memory, a value for each tag; all but the last for two steps in turn.
    float *messages, *bests, *ratios, *ends;
    // Two tables with a value for each of this thread's other tags, `blockDim.x` apart.
    float *scores, *counts;
    int length;
    long long first_step;

    DEVICE explicit Chain(const Problem& problem) : Problem(problem) {
        tag = threadIdx.x / lanes, lane = threadIdx.x % lanes, others = (tags + lanes - 1) / lanes;
        leads = lane == 0 && tag < tags;
        messages = dynamic_shared<float>(), bests = messages + 2 * tags;
        ratios = bests + 2 * tags, ends = ratios + 2 * tags;
        int table = others * blockDim.x;
        scores = (overflow ? overflow + 2ll * table * blockIdx.x : ends + tags) + threadIdx.x;
        counts = scores + table;
        if (leads) ends[tag] = transition(tag, tags);
    }

    DEVICE float transition(int from, int to) {
        float score = at_least(transitions[from * (tags + 1) + to], LOWEST_SCORE);
        poison += 0.0f * score;
        return !allowed || allowed[from * (tags + 1) + to] ? score : -infinity();
    }

    // Calls `visit(other tag, its place in this thread's tables)`.
    template <class Visit> DEVICE void each_other(Visit visit) const {
#pragma unroll 4
        for (int other = lane, place = 0; other < tags; other += lanes, place += blockDim.x) visit(other, place);
    }

    // Fills the table with the scores of arriving at this thread's tag, or else of leaving it.
    DEVICE void load_scores(bool arriving) {
        each_other([&](int other, int place) {
            scores[place] = tag >= tags ? -infinity() : arriving ? transition(other, tag) : transition(tag, other);
        });
    }

    DEVICE void select(int sequence) {
        first_step = offsets[sequence];
        length = offsets[sequence + 1] - offsets[sequence];
    }

    DEVICE float* record(int step) const { return history + (first_step + step) * 3 * pitch; }
    DEVICE float* best(int step) const { return record(step) + pitch; }
    DEVICE float* detail(int step) const { return record(step) + 2 * pitch; }
    DEVICE long long first_value(int step) const { return (long long)rows[first_step + step] * tags; }
    DEVICE float* turn(float* vectors, int step) const { return vectors + step % 2 * tags; }
};

// How the paths of one step reach a tag or the end.
struct Arrival {
    // The largest message, and the largest message + score.
    float peak, best;
    // The sum of e^(message + score - best); for Viterbi, the first tag that has the best.
    float detail;
};

template <bool BEST, class Score> DEVICE Arrival arrive(const Chain& chain, const float* message, Score score) {
    float peak = -infinity(), best = -infinity();
    chain.each_other([&](int from, int place) {
        peak = fmaxf(peak, message[from]);
        best = fmaxf(best, message[from] + score(from, place));
    });
    peak = warp_max(peak, chain.lanes), best = warp_max(best, chain.lanes);
    float shift = fmaxf(best, LOWEST_FLOAT), detail = BEST ? 1.0f - chain.tags : 0.0f;
    chain.each_other([&](int from, int place) {
        float total = message[from] + score(from, place);
        if (!BEST) detail += fast_exp(total - shift);
        else if (total == best) detail = fmaxf(detail, (float)-from);
    });
    return {peak, best, BEST ? -warp_max(detail, chain.lanes) : warp_sum(detail, chain.lanes)};
}

// Puts each step's emissions, less their largest, where its message will be, with a group for each step. The gold
// path's score for the step goes where the first best will be.
DEVICE void stage_emissions(Chain& chain, const float* emissions, const unsigned* gold) {
    for (int first = 0; first < chain.length; first += blockDim.x / chain.lanes) {
        int step = min(first + chain.tag, chain.length - 1);
        const float* given = emissions + chain.first_value(step);
        float most = LOWEST_FLOAT;
        chain.each_other([&](int tag, int) { most = fmaxf(most, given[tag]); });
        most = warp_max(most, chain.lanes);
        if (first + chain.tag >= chain.length) continue;
        auto emission = [&](int tag) { return at_least(at_least(given[tag], LOWEST_FLOAT) - most, LOWEST_SCORE); };
        chain.each_other([&](int tag, int) {
            float score = emission(tag);
            chain.record(step)[tag] = score;
            chain.poison += 0.0f * score;
        });
        if (gold && chain.lane == 0) {
            const unsigned* wanted = gold + chain.first_step + step;
            int from = step > 0 ? wanted[-1] : chain.tags;
            *chain.best(step) = emission(*wanted) + chain.transition(from, *wanted);
        }
    }
    __syncthreads();
}

struct Outcome {
    Arrival end;
    // In thread 0, -ln P(gold).
    float loss;
    float poison;
};

// The forward recursion over the selected sequence, which is not empty.
template <bool BEST> DEVICE Outcome filter(Chain& chain, const float* emissions, const unsigned* gold) {
    __shared__ float scratch[WARP];
    float earlier_poison = chain.poison, start = chain.leads ? chain.transition(chain.tags, chain.tag) : 0.0f;
    stage_emissions(chain, emissions, gold);
    auto to_own_tag = [&](int, int place) { return chain.scores[place]; };
    auto to_end = [&](int from, int) { return chain.ends[from]; };
    bool keeps_loss = gold && threadIdx.x == 0;
    double loss = 0.0;
    float emission = chain.leads ? chain.record(0)[chain.tag] : 0.0f;
    float gold_score = keeps_loss ? *chain.best(0) : 0.0f;
    for (int step = 0; step < chain.length; step++) {
        // Reading a step ahead hides the memory's latency.
        const float* next = chain.record(min(step + 1, chain.length - 1));
        float next_emission = chain.leads ? next[chain.tag] : 0.0f;
        float next_gold_score = keeps_loss ? next[chain.pitch] : 0.0f;
        Arrival arrival{0.0f, start, 1.0f};
        if (step > 0) arrival = arrive<BEST>(chain, chain.turn(chain.messages, step - 1), to_own_tag);
        if (chain.leads) {
            float gain = BEST ? 0.0f : logf(arrival.detail), message = arrival.best - arrival.peak + emission + gain;
            chain.turn(chain.messages, step)[chain.tag] = chain.record(step)[chain.tag] = message;
            chain.best(step)[chain.tag] = arrival.best, chain.detail(step)[chain.tag] = arrival.detail;
        }
        if (keeps_loss) loss += (double)arrival.peak - gold_score;
        emission = next_emission, gold_score = next_gold_score;
        __syncthreads();
    }
    Arrival end = arrive<BEST>(chain, chain.turn(chain.messages, chain.length - 1), to_end);
    if (keeps_loss) loss += (double)end.best - chain.ends[gold[chain.first_step + chain.length - 1]] + logf(end.detail);
    float poison = block_sum(chain.poison, scratch);
    chain.poison = earlier_poison;
    return {end, at_least((float)loss, 0.0f) + poison, poison};
}

// What a leading thread sums over the block's sequences.
struct EdgeCounts {
    float start = 0.0f, end = 0.0f;
};

// The backward recursion, on probabilities: each step hands its marginals to the step before, in proportion to what
// each tag there gave to the forward sums. It writes `factor * (marginal - gold)`, and with gold paths it also counts.
DEVICE void smooth(Chain& chain, const unsigned* gold, float factor, float* result, EdgeCounts& edges) {
    int last = chain.length - 1, tag = min(chain.tag, chain.tags - 1);
    auto gold_at = [&](int step) { return gold ? (int)gold[chain.first_step + max(step, 0)] : -1; };
    auto message_at = [&](int step) { return chain.record(max(step, 0))[tag]; };
    __syncthreads();
    float best = -infinity();
    chain.each_other([&](int from, int) { best = fmaxf(best, chain.record(last)[from] + chain.ends[from]); });
    float marginal = fast_exp(message_at(last) + chain.ends[tag] - warp_max(best, chain.lanes));
    float arrival_best = chain.best(last)[tag], arrival_sum = chain.detail(last)[tag], before = message_at(last - 1);
    int wanted = gold_at(last), wanted_before = gold_at(last - 1);

    for (int step = last; step >= 0; step--) {
        float *marginals = chain.turn(chain.messages, step), *bests = chain.turn(chain.bests, step);
        float* ratios = chain.turn(chain.ratios, step);
        if (chain.leads) {
            marginals[tag] = marginal, bests[tag] = at_least(arrival_best, LOWEST_FLOAT);
            // The sum is 0 only where no path arrives.
            ratios[tag] = marginal / at_least(arrival_sum, 1.0f);
        }
        arrival_best = chain.best(max(step - 1, 0))[tag], arrival_sum = chain.detail(max(step - 1, 0))[tag];
        float next_before = message_at(step - 2);
        int next_wanted_before = gold_at(step - 2);
        long long first_value = chain.first_value(step);
        __syncthreads();

        float sum = 0.0f;
        chain.each_other([&](int to, int) { sum += marginals[to]; });
        float share = 1.0f / warp_sum(sum, chain.lanes), slope = factor * (marginal * share - (tag == wanted));
        if (chain.leads) result[first_value + tag] = slope;
        if (step == last) edges.end += slope;
        if (step == 0) {
            edges.start += slope;
            break;
        }
        marginal = 0.0f;
        chain.each_other([&](int to, int place) {
            float pair = fast_exp(before + chain.scores[place] - bests[to]) * (ratios[to] * share);
            marginal += pair;
            if (gold) chain.counts[place] += factor * (pair - (tag == wanted_before && to == wanted));
        });
        marginal = warp_sum(marginal, chain.lanes);
        before = next_before, wanted = wanted_before, wanted_before = next_wanted_before;
    }
}

// Calls `visit(sequence)` with each of the block's sequences selected, unless it is empty.
template <class Visit> DEVICE void each_sequence(Chain& chain, Visit visit) {
    for (int sequence = blockIdx.x; sequence < chain.sequences; sequence += gridDim.x) {
        chain.select(sequence);
        if (chain.length > 0) visit(sequence);
    }
}

#define KERNEL extern "C" __global__ void __launch_bounds__(1024, 1)

KERNEL crf_forward(Problem problem, const float* emissions, const unsigned* gold, const float* weights, float* losses) {
    Chain chain(problem);
    chain.load_scores(true);
    for (int sequence = blockIdx.x; sequence < chain.sequences; sequence += gridDim.x) {
        chain.select(sequence);
        float loss = chain.length > 0 ? weights[sequence] * filter<false>(chain, emissions, gold).loss : 0.0f;
        if (threadIdx.x == 0) losses[sequence] = loss;
    }
}

// Each block writes its sequences' part of the transitions' gradient to its own row of `counts`.
KERNEL crf_backward(Problem problem, const unsigned* gold, const float* weights, const float* gradient, float* slopes,
                    float* counts) {
    Chain chain(problem);
    chain.load_scores(false);
    chain.each_other([&](int, int place) { chain.counts[place] = 0.0f; });
    EdgeCounts edges;
    each_sequence(chain, [&](int sequence) {
        smooth(chain, gold, weights[sequence] * gradient[sequence], slopes, edges);
    });

    int tags = chain.tags, side = tags + 1;
    counts += (long long)blockIdx.x * side * side;
    if (chain.tag < tags) {
        chain.each_other([&](int to, int place) { counts[chain.tag * side + to] = chain.counts[place]; });
    }
    if (chain.leads) counts[tags * side + chain.tag] = edges.start, counts[chain.tag * side + tags] = edges.end;
    if (threadIdx.x == 0) counts[tags * side + tags] = 0.0f;
}

KERNEL crf_marginals(Problem problem, const float* emissions, float* marginals) {
    Chain chain(problem);
    EdgeCounts unused;
    chain.load_scores(true);
    each_sequence(chain, [&](int) { filter<false>(chain, emissions, nullptr); });
    chain.load_scores(false);
    each_sequence(chain, [&](int) { smooth(chain, nullptr, 1.0f, marginals, unused); });
}

// Writes each step's best tag, or NaN where the sequence's scores hold one.
KERNEL crf_viterbi(Problem problem, const float* emissions, float* paths) {
    Chain chain(problem);
    chain.load_scores(true);
    each_sequence(chain, [&](int) {
        Outcome outcome = filter<true>(chain, emissions, nullptr);
        if (threadIdx.x != 0) return;
        float tag = outcome.end.detail;
        for (int step = chain.length - 1; step >= 0; step--) {
            paths[chain.first_step + step] = tag + outcome.poison;
            tag = chain.detail(step)[(int)tag];
        }
    });
}
