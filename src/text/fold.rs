//! Folding characters that a vocabulary lacks into plain forms that it has.
//!
//! The folds are ordinary normalisers of the `tokenizers` library, so they are saved in `tokenizer.json` and
//! transformers applies them too.

use tokenizers::normalizers::replace::ReplacePattern;
use tokenizers::normalizers::{BertNormalizer, NormalizerWrapper, Replace, Sequence};
use tokenizers::{Model, NormalizedString, Normalizer, Tokenizer};

const PUNCTUATION: [(&str, &str); 5] =
    [("“”„‟″〝〞", "\""), ("‘’‚‛′", "'"), ("‐‑‒–—―−", "-"), ("…⋯", "..."), ("∼〜", "~")];

/// The ASCII form of a full-width letter, digit or sign; any other character is kept.
pub(crate) fn narrow(letter: char) -> char {
    match letter {
        '！'..='～' => char::from((letter as u32 - '！' as u32) as u8 + b'!'),
        other => other,
    }
}

/// Adds the folds that change no token of the vocabulary. Tokenizers other than BERT's own are left as they are.
pub(super) fn add_folds(tokenizer: &mut Tokenizer) -> tokenizers::Result<()> {
    let Some(&NormalizerWrapper::BertNormalizer(mut bert)) = tokenizer.get_normalizer() else { return Ok(()) };
    let vocabulary = tokenizer.get_model().get_vocab();
    let is_marker = |token: &str| token.len() > 2 && token.starts_with(['[', '<']) && token.ends_with([']', '>']);
    let spares_vocabulary = |lowercase: bool, strip_accents: bool| {
        let fold = BertNormalizer::new(false, false, Some(strip_accents), lowercase);
        vocabulary.keys().all(|token| is_marker(token) || normalised(&fold, token) == *token)
    };
    bert.strip_accents = Some(bert.strip_accents.unwrap_or(bert.lowercase) || spares_vocabulary(false, true));
    bert.lowercase = bert.lowercase || spares_vocabulary(true, false);

    let is_known = |letter: char| {
        normalised(&bert, &letter.to_string()).trim().chars().all(|part| vocabulary.contains_key(&part.to_string()))
    };
    let full_width = ('！'..='～').map(|letter| (letter.to_string(), narrow(letter).to_string()));
    let punctuation = PUNCTUATION.map(|(forms, plain)| (forms.to_owned(), plain.to_owned()));
    let mut steps = Vec::new();
    for (forms, plain) in punctuation.into_iter().chain(full_width) {
        let lacking: String = forms.chars().filter(|&form| !is_known(form)).collect();
        if !lacking.is_empty() && plain.chars().all(is_known) {
            steps.push(Replace::new(ReplacePattern::Regex(format!("[{lacking}]")), plain)?.into());
        }
    }
    steps.push(bert.into());
    tokenizer.with_normalizer(Some(Sequence::new(steps)))?;
    Ok(())
}

fn normalised(normalizer: &BertNormalizer, text: &str) -> String {
    let mut text = NormalizedString::from(text);
    normalizer.normalize(&mut text).map(|()| text.get().to_owned()).unwrap_or_default()
}
