//! What may be wrong with a module's unwind information.

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("{section}: {error}")]
    Cfi { section: &'static str, error: gimli::Error },
    #[error("{0}: {TOO_MUCH_WORK} is not valid", TOO_MUCH_WORK = crate::search::TOO_MUCH_WORK)]
    TooMuchWork(&'static str),
    #[error(".gopclntab: {0}")]
    GoTable(&'static str),
    #[error(".sframe: {0}")]
    Sframe(#[from] crate::sframe::Error),
}
