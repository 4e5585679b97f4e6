//! The four patterns on written trees, each with its near misses, and the word-based baseline.

use xinhuo::text::rules::{Annotator, Coverage, TreeFile};
use xinhuo::text::tree::trees_in;

use crate::support::Scratch;

/// The last emotion's pattern and cause, or nothing.
fn found(annotator: &Annotator, text: &str) -> String {
    let annotations = annotator.annotate(&[text.into()], &mut Coverage::default()).unwrap();
    let annotation = annotations[0].last().expect("the text has an emotion word");
    let cause = annotation.pattern.zip(annotation.causes.first());
    cause.map_or(String::new(), |(pattern, cause)| format!("{pattern:?} {}", cause.of(&Vec::from_iter(text.chars()))))
}

fn on_trees(trees: &str, keep_verbs: bool) -> String {
    let scratch = Scratch::new();
    let file = TreeFile::read(scratch.write("trees.txt", trees), &Default::default()).unwrap();
    let text = String::from_iter(trees_in(trees).unwrap().iter().flat_map(|tree| tree.text()));
    found(&Annotator { trees: Some(Box::new(file)), keep_verbs, ..Default::default() }, &text)
}

#[track_caller]
fn assert_finds(cases: &[(&str, &str)]) {
    cases.iter().for_each(|(expected, trees)| assert_eq!(on_trees(trees, false), *expected, "{trees}"));
}

#[test]
fn a_takes_what_follows_a_preposition() {
    assert_finds(&[
        ("A 这家酒店", "(IP (NP (PN 我)) (VP (PP (P 对) (NP (DT 这家) (NN 酒店))) (AD 很) (VA 满意)))"),
        (
            "A 房间太小",
            "(IP (PP (P 因为) (IP (NP (NN 房间)) (VP (AD 太) (VA 小)))) (PU ，) (NP (PN 我)) (VP (VA 失望)))",
        ),
        ("A 下雨", "(IP (IP (NP (PN 他)) (VP (VA 难过))) (PU ，) (PP (P 因为) (VP (VV 下雨))))"),
        ("A 销路", "(IP (NP (PN 他)) (VP (PP (P 为) (NP (NN 销路))) (VP (VV 感到) (VP (VA 担忧)))))"),
        ("A 这份真情", "(IP (NP (PN 我)) (VP (LB 被) (IP (NP (DT 这份) (NN 真情)) (VP (VV 感动)))))"),
        ("A “野兽”的出现", "(VP (PP (P 对) (PU “) (NP (DNP (NP (NN 野兽)) (PU ”) (DEG 的)) (NN 出现))) (VV 担心))"),
    ]);
}

#[test]
fn a_has_near_misses() {
    assert_finds(&[
        // The cue is a verb, a part of a word, or under no PP.
        ("", "(IP (NP (NN 答案)) (VP (VA 对) (NP (NN 三题))) (PU ，) (IP (NP (PN 他)) (VP (VA 高兴))))"),
        ("", "(IP (NP (NN 对方) (NN 球员)) (VP (VA 生气)))"),
        ("", "(IP (NP (P 对) (NN 手)) (VP (VA 紧张)))"),
        // The emotion is the cause of something else.
        ("", "(IP (NP (NN 孩子)) (VP (PP (P 因为) (VP (VA 害怕))) (VV 哭) (AS 了)))"),
        // The phrase belongs to another verb, to another sentence, or says nothing.
        ("", "(IP (NP (PN 他)) (VP (PP (P 对) (NP (NN 记者))) (VV 讲) (IP (NP (PN 自己)) (VP (VA 后悔)))))"),
        ("", "(IP (PP (P 因为) (VP (VV 下雨))) (PU 。)) (IP (NP (PN 我)) (VP (VA 难过)))"),
        ("", "(IP (NP (PN 我)) (VP (PP (P 对) (NP (PN 他))) (VA 失望)))"),
        // The phrase is only a part of its clause.
        ("", "(IP (PP (P 由于) (NP (NN 雨天))) (VP (VV 堵车)) (PU ，) (IP (NP (PN 我)) (VP (VA 着急))))"),
        // The feeling is denied.
        ("", "(VP (PP (P 对) (NP (NN 考试))) (AD 不用) (VA 紧张))"),
    ]);
}

#[test]
fn b_takes_the_subject_of_a_causative_or_the_clause_before() {
    let moves_me = "(VP (VV 让) (NP (PN 我)) (IP (VP (VV 感动))))";
    assert_finds(&[
        ("B 他的善举", &format!("(IP (NP (DNP (NP (PN 他)) (DEG 的)) (NN 善举)) (VP (ADVP (AD 实在)) {moves_me}))")),
        ("B 善举", "(IP (NP (NN 今天)) (NP (NN 善举)) (PU ，) (VP (AD 也) (VV 令) (IP (NP (NN 人)) (VP (VV 敬佩)))))"),
        ("B 他救了人", &format!("(IP (IP (NP (PN 他)) (VP (VV 救) (AS 了) (NP (NN 人)))) (PU ，) {moves_me})")),
        ("B 雨停了", &format!("(IP (IP (NP (NN 雨)) (VP (VV 停) (AS 了))) (PU ，) (IP (NP (PN 这)) {moves_me}))")),
        ("B 雨停了", &format!("(IP (NP (NN 雨)) (VP (VV 停) (AS 了)) (PU 。)) (IP (NP (PN 这)) {moves_me})")),
        ("B 结果", "(IP (NP (NN 结果)) (VP (VV 令人) (VP (VV 失望))))"),
    ]);
}

#[test]
fn b_has_near_misses() {
    assert_finds(&[
        // The cue's VP does not hold the emotion, or the cue is a noun.
        ("", "(IP (IP (NP (NN 老师)) (VP (VV 让) (NP (NN 座)))) (IP (NP (PN 我)) (VP (VV 感动))))"),
        ("", "(IP (NP (NN 主席) (NN 令)) (VP (AD 很) (VA 振奋)))"),
        // It hangs on another verb.
        ("", "(IP (VP (VV 加油)) (PU ，) (VP (VV 避免) (VP (VV 让) (IP (NP (NN 家人)) (VP (VA 失望))))))"),
        // Nothing stands before it, or the VP describes a noun.
        ("", "(VP (AD 真) (VV 让) (IP (NP (NN 人)) (VP (VA 难过))))"),
        ("", "(IP (NP (NN 今天)) (VP (VE 有) (NP (CP (VP (VV 让) (NP (NN 人)) (VP (VA 难过))) (DEC 的)) (NN 消息))))"),
    ]);
}

#[test]
fn c_takes_the_object_of_a_verb_of_seeing_thinking_or_saying() {
    let moved = "(IP (NP (PN 我)) (VP (AD 很) (VV 感动)))";
    let sees = format!("(IP (VP (VV 看到) (IP (NP (NN 医生)) (VP (VV 回家)))) (PU ，) {moved})");
    assert_eq!(on_trees(&sees, true), "C 看到医生回家");
    assert_finds(&[
        ("C 医生回家", &sees),
        ("C 那件事", &format!("(IP (VP (VV 想起) (AS 了) (NP (DT 那件) (NN 事))) {moved})")),
        ("C 枪声", "(IP (LCP (VP (VV 听) (VV 到) (NP (NN 枪声))) (LC 后)) (VP (VA 害怕)))"),
        ("C 枪声", "(IP (VP (VRD (VV 听) (VV 见)) (NP (NN 枪声))) (VP (VA 害怕)))"),
        ("C 门开着", "(VP (DVP (VA 惊讶) (DEV 地)) (VP (VV 发现) (PU ，) (IP (NP (NN 门)) (VP (VV 开) (AS 着)))))"),
    ]);
}

#[test]
fn c_has_near_misses() {
    assert_finds(&[
        // The sibling holds the emotion, the cue is a noun, or it has no sibling.
        ("", "(IP (NP (PN 我)) (VP (VV 发现) (IP (NP (NN 妈妈)) (VP (AD 很) (VA 难过)))))"),
        ("", "(IP (NP (JJ 新) (NN 发现) (NN 报告)) (PU ，) (IP (NP (NN 大家)) (VP (VA 兴奋))))"),
        ("", "(IP (IP (NP (PN 他)) (VP (VV 看到) (AS 了))) (PU ，) (IP (NP (NN 大家)) (VP (VA 高兴))))"),
        // The cue is denied, or two clauses away.
        ("", "(IP (VP (AD 没) (VV 看到) (NP (NN 大海))) (PU ，) (VP (VA 难过)))"),
        ("", "(IP (VP (VV 看到) (NP (NN 大海))) (PU ，) (VP (VV 丢) (NP (NN 钱包))) (PU ，) (VP (VA 难过)))"),
    ]);
}

#[test]
fn d_takes_the_largest_phrase_after_a_cue_that_follows_the_emotion() {
    let safe = "(IP (NP (NN 孩子)) (VP (VA 平安)))";
    assert_finds(&[
        ("D 孩子平安", &format!("(IP (CP (VP (AD 最) (VA 欣慰)) (DEC 的)) (VP (VC 是) {safe}))")),
        (
            "D 孩子平安",
            &format!(
                "(IP (CP (VP (VV 让) (NP (NN 人)) (VP (VA 欣慰))) (DEC 的)) \
                 (VP (VC 是) (PU ，) (IP {safe} (PU ，) (IP (NP (NN 车)) (VP (VA 坏))))))"
            ),
        ),
        ("D 他的速度", "(VP (VV 惊讶) (PP (P 于) (NP (DNP (NP (PN 他)) (DEG 的)) (NN 速度))))"),
        ("D 参加比赛", "(VP (AD 很) (VA 高兴) (VP (VV 能) (VP (VV 参加) (NP (NN 比赛)))))"),
    ]);
}

#[test]
fn d_has_near_misses() {
    assert_finds(&[
        // The cue does not directly follow, nothing follows it, or it starts a word.
        ("", "(IP (NP (CP (VP (VA 高兴)) (DEC 的)) (NN 事)) (VP (VC 是) (NP (NN 放假))))"),
        ("", "(IP (CP (VP (AD 最) (VA 高兴)) (DEC 的)) (VP (VC 是)) (PU 。)) (IP (NP (NN 明天)) (VP (VV 放假)))"),
        ("", "(IP (VP (VA 害怕)) (VP (AD 于是) (VV 逃跑)))"),
    ]);
}

#[test]
fn the_nearest_cue_wins() {
    let trees = "(IP (PP (P 因为) (VP (VV 加班))) (PU ，) (NP (PN 他)) (VP (PP (P 对) (NP (NN 老板))) (VA 不满)))";
    assert_finds(&[("A 老板", trees)]);
}

#[test]
fn word_based_rules_run_to_the_next_comma_or_the_emotion() {
    for (text, expected) in [
        ("我对这家酒店很满意", "A 这家酒店很"),
        ("他的善举也让我感动", "B 他的善举也"),
        ("雨停了，这让我很开心", "B 雨停了"),
        ("看到房价涨了3,000元后，我很难过", "C 房价涨了3,000元后"),
        ("最欣慰的是，孩子平安，车坏了", "D 孩子平安"),
        ("这个原因我很难过", ""),
        ("看到他回家，我不太开心", ""),
        ("看到他回家，并不怎么高兴", ""),
        ("看到他回家，不会再那么难过", ""),
        ("看到他回家，大家无不感动", "C 他回家"),
        ("看到他回家，特别开心", "C 他回家"),
        ("看到大海。我很开心", ""),
    ] {
        assert_eq!(found(&Annotator::default(), text), expected);
    }
}
