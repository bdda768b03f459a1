//! Compiles the literal patterns of `matches` at load. The library would on every call.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use cel::common::ast::{CallExpr, Expr, LiteralValue};
use cel::common::types::{CelBool, CelString, STRING_TYPE};
use cel::common::value::CowVal;
use cel::parser::{Macro, MacroExprHelper};
use cel::{DeclarationError, Env, ExecutionError, IdedExpr, ParseError};
use regex::Regex;

/// No expression can spell this name.
const FUNCTION: &str = "@matches";

#[derive(Default)]
struct Patterns(RwLock<HashMap<String, Regex>>);

pub(super) fn extension(env: &mut Env) -> Result<(), DeclarationError> {
    let patterns = Arc::new(Patterns::default());
    let (method, global) = (Arc::clone(&patterns), Arc::clone(&patterns));
    env.add_macro(Macro::receiver(
        "matches",
        1,
        move |helper, target, args| method.expand(helper, target, args),
    ))?;
    env.add_macro(Macro::global("matches", 2, move |helper, target, args| {
        global.expand(helper, target, args)
    }))?;
    env.add_overload_with(
        FUNCTION,
        FUNCTION,
        vec![STRING_TYPE, STRING_TYPE],
        move |args| {
            let text = |index: usize| Some(args.get(index)?.downcast_ref::<CelString>()?.inner());
            text(0)
                .zip(text(1))
                .and_then(|(text, pattern)| {
                    Some(patterns.0.read().ok()?.get(pattern)?.is_match(text))
                })
                .map(|matched| CowVal::owned(CelBool::from(matched)))
                .ok_or_else(|| ExecutionError::function_error("matches", "unknown pattern"))
        },
    )
}

impl Patterns {
    fn expand(
        &self,
        helper: &mut MacroExprHelper<'_>,
        target: &mut Option<IdedExpr>,
        args: &mut Vec<IdedExpr>,
    ) -> Result<Option<IdedExpr>, ParseError> {
        let Some(IdedExpr {
            id,
            expr: Expr::Literal(LiteralValue::String(pattern)),
        }) = args.last()
        else {
            return Ok(None);
        };
        let regex = Regex::new(pattern.inner()).map_err(|error| {
            let error = error.to_string();
            let cause = error
                .lines()
                .last()
                .unwrap_or_default()
                .trim_start_matches("error: ");
            helper.new_error(*id, format!("invalid regular expression: {cause}"))
        })?;
        let mut patterns = self.0.write().unwrap_or_else(PoisonError::into_inner);
        patterns.insert(pattern.inner().to_owned(), regex);
        Ok(Some(helper.next_expr(Expr::Call(CallExpr {
            func_name: FUNCTION.to_owned(),
            target: None,
            args: target.take().into_iter().chain(args.drain(..)).collect(),
        }))))
    }
}
