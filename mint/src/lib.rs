//! Issue delegation tokens: the decision and an axum router to embed.
