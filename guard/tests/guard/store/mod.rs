//! What every [`procura_guard::Store`] must do, and what only one kind does.

mod contract;
mod sqlite;

/// Makes a test of each function in `contract`, for the empty store that `$open` gives. The
/// second half of the pair is kept alive while the test runs.
macro_rules! keeps_the_contract {
    ($open:expr) => {
        $crate::store::keeps_the_contract!(
            $open;
            a_claim_is_found_by_conversation_and_by_task,
            the_first_claim_stands,
            a_task_stays_in_its_first_conversation,
            one_of_many_racing_claims_wins,
            an_expired_conversation_takes_its_tasks_with_it,
            expiry_moves_only_forward_and_only_while_in_date,
            ids_and_owners_are_only_text,
            a_listing_holds_what_its_caller_may_continue,
            pages_cover_a_listing_once,
        );
    };
    ($open:expr; $($test:ident,)*) => {
        $(
            #[tokio::test]
            async fn $test() {
                let (store, _resources) = $open;
                $crate::store::contract::$test(&store).await;
            }
        )*
    };
}
use keeps_the_contract;
